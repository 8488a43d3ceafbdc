"""This module gives the metrics an engine's counts of maps, machines and alarms, as they were at a recent commit."""

import time

from argand.engine.view import EngineView, Totals

TOTALS_REUSE_S_PER_MAP = 0.0001  # Totals are cached for about a hundred times as long as counting takes.


class CommittedTotals:
    def __init__(self, view: EngineView) -> None:
        self._view, self._has_uncommitted = view, False
        self._totals, self._totals_due_s = view.totals(), 0.0

    def hold(self) -> None:
        """Stop counting. Call this before the engine changes."""
        self._has_uncommitted = True

    def release(self) -> None:
        """Count again. Call this once the changes have committed."""
        self._has_uncommitted = False
        self.totals()

    def totals(self) -> Totals:
        """Return the totals of a recent commit. This never waits, as metrics must answer while the broker is away."""
        if not self._has_uncommitted and (now_s := time.monotonic()) >= self._totals_due_s:
            self._totals = self._view.totals()
            self._totals_due_s = now_s + TOTALS_REUSE_S_PER_MAP * self._totals.maps
        return self._totals
