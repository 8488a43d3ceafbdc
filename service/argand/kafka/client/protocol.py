"""These requests add what aiokafka 0.15 lacks: topic ids, metadata that creates no topic, and epoch bumps."""

from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema

METADATA, INIT_PRODUCER_ID = 3, 22
TEXT = CompactString("utf-8")
TOPIC_ID = (("id_high", Int64), ("id_low", Int64))
PRODUCER = (("producer_id", Int64), ("producer_epoch", Int16))
PARTITIONS = CompactArray(
    ("error_code", Int16),
    ("partition", Int32),
    ("leader", Int32),
    ("leader_epoch", Int32),
    *((name, CompactArray(Int32)) for name in ("replicas", "in_sync", "offline")),
    tagged_fields=(),
)
TOPICS = CompactArray(
    ("error_code", Int16),
    ("topic", TEXT),
    *TOPIC_ID,
    ("is_internal", Boolean),
    ("partitions", PARTITIONS),
    ("topic_operations", Int32),
    tagged_fields=(),
)


class MetadataResponseV10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = METADATA, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(("node", Int32), ("host", TEXT), ("port", Int32), ("rack", TEXT), tagged_fields=())),
        ("cluster_id", TEXT),
        ("controller", Int32),
        ("topics", TOPICS),
        ("cluster_operations", Int32),
        tagged_fields=(),
    )


class MetadataRequestV10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = METADATA, 10, MetadataResponseV10
    SCHEMA = Schema(
        ("topics", CompactArray(*TOPIC_ID, ("name", TEXT), tagged_fields=())),
        *((name, Boolean) for name in ("create", "with_cluster_operations", "with_topic_operations")),
        tagged_fields=(),
    )


class DescribeTopics(Request[MetadataRequest_v4 | MetadataRequestV10]):  # type: ignore[misc]
    """This metadata request never creates a topic. Version 10 (Kafka 2.8) is the first with topic ids."""

    API_KEY = METADATA

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def build(self, request_struct_class: Any) -> Any:
        if request_struct_class is MetadataRequest_v4:
            return request_struct_class(self._names, False)
        return request_struct_class([(0, 0, name) for name in self._names], False, False, False)


class InitProducerIdResponseV3(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = INIT_PRODUCER_ID, 3
    SCHEMA = Schema(("throttle_time_ms", Int32), ("error_code", Int16), *PRODUCER, tagged_fields=())


class InitProducerIdRequestV3(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = INIT_PRODUCER_ID, 3, InitProducerIdResponseV3
    SCHEMA = Schema(("transactional_id", TEXT), ("transaction_timeout_ms", Int32), *PRODUCER, tagged_fields=())


class BumpEpoch(Request[InitProducerIdRequestV3]):  # type: ignore[misc]
    """This is InitProducerId with the producer's present id and epoch, which needs version 3 (Kafka 2.5)."""

    API_KEY = INIT_PRODUCER_ID

    def __init__(self, transactional_id: str, timeout_ms: int, producer_id: int, epoch: int) -> None:
        self._fields = transactional_id, timeout_ms, producer_id, epoch

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class(*self._fields)
