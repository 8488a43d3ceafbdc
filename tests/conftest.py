import pytest
from hypothesis import settings

from argand.engine.compiling import compile_kernels

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave a test's further seeds to `make test-all`. `make test` runs its first."""
    first_seeds = {}
    for item in items:
        if "seed" in getattr(getattr(item, "callspec", None), "params", ()):
            seed = item.callspec.params["seed"]
            if seed != first_seeds.setdefault(item.function, seed):
                item.add_marker(pytest.mark.slow)


def pytest_sessionstart():
    """Compile once, before any worker starts, so that every process finds the cache."""
    compile_kernels()
