"""Faults against `argand serve` on a real broker, and a checker of what was published. It needs Linux."""
