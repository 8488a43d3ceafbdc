"""This module has a dot product and a weighted sum of rows that use SIMD and yet add in one fixed order.

LLVM vectorises a sum only under fastmath, and then orders it differently from one build or processor to the next.
Replay must give the same bits, so no kernel uses fastmath, and these two loops are written in LLVM's vectors. Each has
a plain NumPy form, which runs when the kernels are not compiled.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from argand.model.jit.records import Floats

SIMD_WIDTH = 8
BLOCKS = {types.float32: 96, types.float64: 32}  # how many sums `combine_rows` keeps in registers


def simd_dot(left: Floats, right: Floats) -> float:
    """Return Σ left_i · right_i over the whole groups of SIMD_WIDTH values. Both arrays are contiguous."""
    whole = len(left) // SIMD_WIDTH * SIMD_WIDTH
    return float(np.dot(left[:whole].astype(np.float64), right[:whole]))


@overload(simd_dot, strict=False, jit_options={"_nrt": False})  # type: ignore[untyped-decorator]
def _compiled(left: Any, right: Any) -> Any:
    if left.is_c_contig and right.is_c_contig:
        return lambda left, right: _vector_loop(left, right, len(left) // SIMD_WIDTH)
    return None


@intrinsic  # type: ignore[untyped-decorator]
def _vector_loop(_: Any, left: Any, right: Any, groups: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        doubles = ir.VectorType(ir.DoubleType(), SIMD_WIDTH)

        def load(which: int, group: Any) -> Any:
            kind = signature.args[which]
            data = context.make_array(kind)(context, builder, arguments[which]).data
            vectors = builder.bitcast(data, ir.VectorType(context.get_value_type(kind.dtype), SIMD_WIDTH).as_pointer())
            return builder.fpext(builder.load(builder.gep(vectors, [group]), align=4), doubles)

        sums = cgutils.alloca_once_value(builder, doubles([0.0] * SIMD_WIDTH))
        with cgutils.for_range(builder, arguments[2]) as loop:
            builder.store(
                builder.fadd(builder.load(sums), builder.fmul(load(0, loop.index), load(1, loop.index))), sums
            )
        parts = [builder.extract_element(builder.load(sums), ir.IntType(32)(lane)) for lane in range(SIMD_WIDTH)]
        while len(parts) > 1:
            parts = [builder.fadd(parts[i], parts[i + len(parts) // 2]) for i in range(len(parts) // 2)]
        return parts[0]

    return types.float64(left, right, groups), generate


def combine_rows(target: Floats, factors: Floats, matrix: Floats) -> None:
    """Set `target` to Σ factors_i · matrix_i, in its own precision. All are contiguous, and rows are whole BLOCKS."""
    target[:] = factors.astype(target.dtype) @ matrix[: len(factors)]


@overload(combine_rows, strict=False, jit_options={"_nrt": False})  # type: ignore[untyped-decorator]
def _compiled_combination(target: Any, factors: Any, matrix: Any) -> Any:
    if target.is_c_contig and factors.is_c_contig and matrix.is_c_contig and target.dtype == matrix.dtype:
        block = BLOCKS[target.dtype]
        return lambda target, factors, matrix: _block_loop(target, factors, matrix, len(target) // block, len(factors))
    return None


@intrinsic  # type: ignore[untyped-decorator]
def _block_loop(_: Any, target: Any, factors: Any, matrix: Any, blocks: Any, rows: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(target.dtype), SIMD_WIDTH)
        parts = BLOCKS[target.dtype] // SIMD_WIDTH
        out, scalars, data = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in range(3)
        )

        def address(start: Any, block: Any, part: int) -> Any:
            layout = ir.ArrayType(vector, parts).as_pointer()
            return builder.gep(builder.bitcast(start, layout), [block, ir.IntType(32)(part)])

        sums = [cgutils.alloca_once(builder, vector) for _ in range(parts)]
        with cgutils.for_range(builder, arguments[3]) as block:
            for total in sums:
                builder.store(vector(None), total)
            with cgutils.for_range(builder, arguments[4]) as row:
                factor = builder.load(builder.gep(scalars, [row.index]))
                factor = context.cast(builder, factor, factors.dtype, target.dtype)
                spread = builder.insert_element(vector(None), factor, ir.IntType(32)(0))
                spread = builder.shuffle_vector(spread, spread, ir.VectorType(ir.IntType(32), SIMD_WIDTH)(None))
                place = builder.add(builder.mul(row.index, arguments[3]), block.index)
                for part, total in enumerate(sums):
                    product = builder.fmul(spread, builder.load(address(data, place, part), align=4))
                    builder.store(builder.fadd(builder.load(total), product), total)
            for part, total in enumerate(sums):
                builder.store(builder.load(total), address(out, block.index, part), align=4)
        return context.get_dummy_value()

    return types.void(target, factors, matrix, blocks, rows), generate
