import pytest

from tests.page import local_page


@pytest.fixture
async def page():
    async with local_page() as page:
        yield page


@pytest.fixture(autouse=True)
def no_answer_is_reused(monkeypatch):
    monkeypatch.setattr("argand.page.app.REUSE_FACTOR", 0)
