"""Mapping a whole history with no broker. `argand map` and `argand.map_table` both use this package."""
