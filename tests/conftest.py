from hypothesis import settings

from argand.engine.compiling import compile_kernels

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    """Compile once, before any worker starts, so that every process finds the cache."""
    compile_kernels()
