"""Messages go in, and out come the values that the engine maps."""

import json

from argand.engine.engine import Engine
from argand.engine.results import Result
from argand.engine.settings import EngineSettings
from argand.kafka.decoding import Decoding
from argand.kafka.settings import RegistrySettings
from argand.model.settings import ModelSettings
from argand.readings.messages import MessageReader
from argand.readings.settings import ReadingSettings
from tests.support import FakeRecord


def entries_of(messages, **options):
    """Each message is a record, or what its JSON would hold."""
    decoding = Decoding(ReadingSettings(**options), RegistrySettings())
    records = [each if isinstance(each, FakeRecord) else FakeRecord(json.dumps(each).encode()) for each in messages]
    return MessageReader(decoding.fields, decoding.decode).read(records)[1]


def new_engine(**options):
    return Engine(ModelSettings(), EngineSettings(with_values=True, map_per="key"), ReadingSettings(**options))


def outcomes_of(messages, **options):
    return [each for each in new_engine(**options).process(entries_of(messages, **options)).outcomes if each]


def values_of(result):
    return json.loads(bytes(result.values))


def known(outcomes):
    """Return each result's key and known values, or the reason for a rejection."""
    return [
        (each.key, {name: value for name, value in values_of(each).items() if value is not None})
        if isinstance(each, Result)
        else each.reason
        for each in filter(None, outcomes)
    ]


def mapped(messages, **options):
    return known(outcomes_of(messages, **options))
