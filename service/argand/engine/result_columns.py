"""The engine writes what it makes of a batch into columns, which become `Result`s only on their way to the encoder."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from argand.engine.layout import sensor_names
from argand.engine.results import STATUSES, ClusterChange, Outcome, Result, encode
from argand.model.novelty.verdicts import ALARM, OK, WARMING
from argand.readings.batch import Batch
from argand.readings.reading import Rejected

ERROR_DECIMALS, NOVELTY_DECIMALS = 6, 4


class MapColumns(NamedTuple):
    """This is what one map made of some readings. Each column has a row for each of them."""

    re: NDArray[np.float64]
    im: NDArray[np.float64]
    error: NDArray[np.float64]
    cluster: NDArray[np.int64]
    mode: NDArray[np.int64]
    novelty: NDArray[np.float64]
    is_warming: NDArray[np.bool_]
    is_in_alarm: NDArray[np.bool_]
    is_late: NDArray[np.bool_]


class ResultColumns:
    """This gathers the maps' columns for the parts of a batch, which come in any order."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._positions: list[NDArray[np.int64]] = []
        self._parts: list[MapColumns] = []
        self._map_ids: list[str] = []  # This has one for each reading of the parts.
        self._cluster_names: dict[str, Mapping[int, str]] = {}
        # Few readings have these, so they are kept by position.
        self._rejections: dict[int, Rejected] = {}
        self._cluster_changes: list[tuple[int, ClusterChange]] = []

    def add(self, part: Batch, columns: MapColumns, map_id: str, cluster_names: Mapping[int, str]) -> None:
        self._positions.append(part.positions)
        self._parts.append(columns)
        self._map_ids += [map_id] * len(part.positions)
        self._cluster_names[map_id] = cluster_names

    def add_cluster_change(self, position: int, change: ClusterChange) -> None:
        self._cluster_changes.append((position, change))

    def reject(self, part: Batch, rejected: Rejected) -> None:
        """Reject every reading of a part. Each rejection says which item of its message it was."""
        for position, source in zip(part.positions.tolist(), part.sources.tolist(), strict=True):
            self._rejections[position] = rejected.at(source.item)

    def outcomes(self, with_values: bool) -> list[Outcome]:
        """Return an outcome for each reading of the batch, in its order."""
        outcomes: list[Any]
        if len(self._parts) == 1 and not self._rejections:
            outcomes = list(self._results(self._batch, self._parts[0], with_values))
        else:
            outcomes = list(map(self._rejections.get, range(len(self._batch))))
            if self._parts:
                positions = np.concatenate(self._positions)
                columns = MapColumns._make(map(np.concatenate, zip(*self._parts, strict=True)))
                results = self._results(self._batch.take(positions), columns, with_values)
                for position, result in zip(positions.tolist(), results, strict=True):
                    outcomes[position] = result
        for position, change in self._cluster_changes:
            outcomes[position].cluster_changes += (change,)
        return outcomes

    def _results(self, batch: Batch, columns: MapColumns, with_values: bool) -> list[Result]:
        statuses = np.where(columns.is_in_alarm, ALARM, np.where(columns.is_warming, WARMING, OK))
        results = list(
            map(
                Result,
                batch.ids.tolist(),
                batch.keys.tolist(),
                batch.timestamps(),
                columns.re.tolist(),
                columns.im.tolist(),
                columns.error.round(ERROR_DECIMALS).tolist(),
                [None if cluster < 0 else cluster for cluster in columns.cluster.tolist()],
                [None if mode < 0 else mode for mode in columns.mode.tolist()],
                columns.novelty.round(NOVELTY_DECIMALS).tolist(),
                [STATUSES[status] for status in statuses.tolist()],
                self._map_ids,
                batch.sources.tolist(),
                columns.is_late.tolist(),
            )
        )
        if with_values:
            self._add_values(batch, results)
        return results

    def _add_values(self, batch: Batch, results: list[Result]) -> None:
        layouts, cells = batch.layouts.tolist(), batch.cells.tolist()
        names_of = {layout: sensor_names(layout) for layout in set(layouts)}
        for result, layout, start in zip(results, layouts, batch.starts.tolist(), strict=True):
            names, cluster_names = names_of[layout], self._cluster_names[result.map]
            result.cluster_name = None if result.cluster is None else cluster_names.get(result.cluster)
            values = dict(zip(names, cells[start : start + len(names)], strict=True))
            result.values = Raw(encode(values))  # NaN becomes null.
