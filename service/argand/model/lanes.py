"""A dot product that is vectorised, and yet adds in one fixed order.

LLVM vectorises a sum only under fastmath, and then orders it differently from one build or processor to the
next. Replay must give the same bits, so no kernel uses fastmath, and this one loop is written in vectors.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from argand.model.state import Floats

LANES = 8


def dot_in_lanes(left: Floats, right: Floats) -> float:
    """Return Σ left_i · right_i over the whole groups of LANES values. Both arrays are contiguous."""
    whole = len(left) // LANES * LANES
    return float(np.dot(left[:whole].astype(np.float64), right[:whole]))


@overload(dot_in_lanes, strict=False)  # type: ignore[untyped-decorator]
def _compiled(left: Any, right: Any) -> Any:
    if left.is_c_contig and right.is_c_contig:
        return lambda left, right: _vector_loop(left, right, len(left) // LANES)
    return None


@intrinsic  # type: ignore[untyped-decorator]
def _vector_loop(_: Any, left: Any, right: Any, groups: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        doubles = ir.VectorType(ir.DoubleType(), LANES)

        def load(which: int, group: Any) -> Any:
            kind = signature.args[which]
            data = context.make_array(kind)(context, builder, arguments[which]).data
            vectors = builder.bitcast(data, ir.VectorType(context.get_value_type(kind.dtype), LANES).as_pointer())
            return builder.fpext(builder.load(builder.gep(vectors, [group]), align=4), doubles)

        sums = cgutils.alloca_once_value(builder, doubles([0.0] * LANES))
        with cgutils.for_range(builder, arguments[2]) as loop:
            builder.store(
                builder.fadd(builder.load(sums), builder.fmul(load(0, loop.index), load(1, loop.index))), sums
            )
        parts = [builder.extract_element(builder.load(sums), ir.IntType(32)(lane)) for lane in range(LANES)]
        while len(parts) > 1:
            parts = [builder.fadd(parts[i], parts[i + len(parts) // 2]) for i in range(len(parts) // 2)]
        return parts[0]

    return types.float64(left, right, groups), generate
