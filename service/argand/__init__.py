"""Maps sensor streams onto the complex plane with a single quadratic neuron."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from argand.engine.checkpoint import CheckpointError as CheckpointError
    from argand.library import StreamMap as StreamMap
    from argand.model.grid import Grid as Grid
    from argand.model.neurons import QuadraticNeuron as QuadraticNeuron

# Imported on first use, so that `argand --help` does not wait for Numba.
_HOMES = {
    "CheckpointError": "argand.engine.checkpoint",
    "StreamMap": "argand.library",
    "Grid": "argand.model.grid",
    "QuadraticNeuron": "argand.model.neurons",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'argand' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
