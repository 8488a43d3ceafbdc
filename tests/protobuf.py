"""Protobuf classes from the real compiler, and bytes from confluent-kafka's own serializer."""

import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessages

AXIS = 'syntax = "proto3"; package plant; message Axis { double rms = 1; }'
PUMP = """
    syntax = "proto3";
    package plant;
    import "axis.proto";
    import "google/protobuf/timestamp.proto";
    message Note { string text = 1; }
    message Pump {
        enum State { STOPPED = 0; RUNNING = 1; }
        message Spare { sint32 temp = 1; }
        string asset = 1;
        google.protobuf.Timestamp time = 2;
        Axis vib = 3;
        int64 rpm = 4;
        optional double temp = 5;
        State state = 6;
    }
"""


@cache
def descriptor_set(**sources):
    """The last source is the main one, and each is a file named after its keyword."""
    with TemporaryDirectory() as folder:
        for name, text in sources.items():
            Path(folder, f"{name}.proto").write_text(text)
        options = ["-I.", "--include_imports", "-oset", f"{[*sources][-1]}.proto"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options], cwd=folder, check=True)
        return Path(folder, "set").read_bytes()


@cache
def classes(**sources):
    return GetMessages(FileDescriptorSet.FromString(descriptor_set(**sources)).file)


def plant_class(name):
    return classes(axis=AXIS, pump=PUMP)[f"plant.{name}"]


def serialize(url, messages, topic="pumps", headers=None, **options):
    serializer = ProtobufSerializer(type(messages[0]), SchemaRegistryClient({"url": url}), options)
    return [serializer(each, SerializationContext(topic, MessageField.VALUE, headers)) for each in messages]
