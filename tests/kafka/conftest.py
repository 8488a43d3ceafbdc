import pytest

from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with LocalKafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def pipeline(broker, tmp_path):
    with Pipeline(broker.address, tmp_path) as pipeline:
        yield pipeline
