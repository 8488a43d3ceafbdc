"""Maps sensor streams onto the complex plane with a single quadratic neuron."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from argand.engine.state.snapshot import CheckpointError as CheckpointError
    from argand.library.stream_map import StreamMap as StreamMap
    from argand.library.tables import MappedTable as MappedTable
    from argand.library.tables import map_table as map_table
    from argand.model.field_of_values import field_of_values as field_of_values
    from argand.model.grid import Grid as Grid
    from argand.model.grid_descent import DivergenceError as DivergenceError
    from argand.model.kohonen import KohonenMap as KohonenMap
    from argand.model.neurons import LinearNeuron as LinearNeuron
    from argand.model.neurons import QuadraticNeuron as QuadraticNeuron
    from argand.model.neurons import TwoRealNeurons as TwoRealNeurons
    from argand.model.schedules import Constant as Constant
    from argand.model.schedules import ExponentialDecay as ExponentialDecay
    from argand.model.schedules import PaperDecay as PaperDecay
    from argand.model.training import train as train

# Imported on first use, so that `argand --help` does not wait for Numba.
_HOMES = {
    "CheckpointError": "argand.engine.state.snapshot",
    "StreamMap": "argand.library.stream_map",
    "map_table": "argand.library.tables",
    "MappedTable": "argand.library.tables",
    "Grid": "argand.model.grid",
    "QuadraticNeuron": "argand.model.neurons",
    "field_of_values": "argand.model.field_of_values",
    "DivergenceError": "argand.model.grid_descent",
    "LinearNeuron": "argand.model.neurons",
    "TwoRealNeurons": "argand.model.neurons",
    "Constant": "argand.model.schedules",
    "ExponentialDecay": "argand.model.schedules",
    "PaperDecay": "argand.model.schedules",
    "train": "argand.model.training",
    "KohonenMap": "argand.model.kohonen",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'argand' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
