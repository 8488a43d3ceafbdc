import pytest
from hypothesis import settings

from argand.model.online_map import compile_kernels

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compiled_kernels():
    """Compile once, so that the processes that tests start find the cache."""
    compile_kernels()
