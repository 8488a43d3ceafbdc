"""Gets the service's batch loops ready. `python -m argand.model.compiling` fills the cache ahead of a first start."""

from argand.model.clusters.modes import mode_loop
from argand.model.history import condensing_loop, history_loop
from argand.model.map.loop import map_loop
from argand.model.map.windows import window_loop
from argand.model.novelty.loop import detector_loop
from argand.model.presence import presence_loop
from argand.model.pulses import pulse_loop
from argand.model.sensor_types import conversion_loop


def compile_kernels() -> None:
    """Compile the loops, or load them from the cache. They serve every rule and feature count."""
    map_loop()
    detector_loop()
    presence_loop()
    pulse_loop()
    conversion_loop()
    mode_loop()
    window_loop()
    history_loop()
    condensing_loop()


if __name__ == "__main__":
    compile_kernels()
