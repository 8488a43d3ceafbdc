"""The metrics count an engine's maps and machines only when all that it has done is committed."""

import time

from argand.engine.view import EngineView, Totals

TOTALS_REUSE_S_A_MAP = 0.0001  # This is about a hundred times as long as counting takes.


class CommittedTotals:
    def __init__(self, view: EngineView) -> None:
        self._view, self._is_ahead = view, False
        self._totals, self._totals_due_s = view.totals(), 0.0

    def hold(self) -> None:
        """Call this before the engine changes."""
        self._is_ahead = True

    def release(self) -> None:
        """Call this once the changes have committed."""
        self._is_ahead = False
        self.totals()

    def totals(self) -> Totals:
        """Metrics must answer while the broker is away, so these do not wait. They are from a recent commit."""
        if not self._is_ahead and (now_s := time.monotonic()) >= self._totals_due_s:
            self._totals = self._view.totals()
            self._totals_due_s = now_s + TOTALS_REUSE_S_A_MAP * self._totals.maps
        return self._totals
