"""This module says what a fleet asks of a monitor."""

from typing import Protocol

from argand.machines.frame import Frame
from argand.machines.incidents import Evidence

Reports = list[tuple[int, Evidence]]  # Each piece of evidence comes with the row of the reading that gave it.


class Monitor(Protocol):
    """A monitor declares its columns in the machine table when it is made. It may also just keep a statistic."""

    def observe(self, frame: Frame) -> Reports:
        """Learn from the readings in their order. The outcome must not depend on where frames begin and end."""
