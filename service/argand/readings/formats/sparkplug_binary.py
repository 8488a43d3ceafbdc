"""This module decodes the binary form of Sparkplug B. It declares only the fields that Argand reads."""

from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from argand.readings.formats.json_text import decode_json
from argand.readings.formats.protobuf import Types

# These are the fields' numbers, names and types, from section 6.4.1 of the specification. A type in a list is repeated.
_MESSAGES: dict[str, dict[int, tuple[str, str | list[str]]]] = {
    "Payload": {1: ("timestamp", "uint64"), 2: ("metrics", ["Metric"]), 3: ("seq", "uint64"), 4: ("uuid", "string")},
    "Metric": {
        1: ("name", "string"),
        2: ("alias", "uint64"),
        3: ("timestamp", "uint64"),
        4: ("datatype", "uint32"),
        5: ("is_historical", "bool"),
        7: ("is_null", "bool"),
        9: ("properties", "PropertySet"),
        10: ("int_value", "uint32"),
        11: ("long_value", "uint64"),
        12: ("float_value", "float"),
        13: ("double_value", "double"),
        14: ("boolean_value", "bool"),
        15: ("string_value", "string"),
        18: ("template_value", "Template"),
    },
    "Template": {2: ("metrics", ["Metric"]), 5: ("is_definition", "bool")},
    "PropertySet": {1: ("keys", ["string"]), 2: ("values", ["PropertyValue"])},
    "PropertyValue": {3: ("int_value", "uint32"), 4: ("long_value", "uint64")},
}


def _declared() -> FileDescriptorProto:
    file = FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field, given) in fields.items():
            kind, repeats = (given[0], "REPEATED") if isinstance(given, list) else (given, "OPTIONAL")
            type_of = {"type_name": f".{kind}"} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.append(FieldDescriptorProto(name=field, number=number, label=f"LABEL_{repeats}", **type_of))
    return file


_TYPES = Types([_declared()])


def decode_sparkplug(message: bytes) -> Any:
    """Decode a binary payload, or the JSON in which a host application sends its state through the same bridge."""
    if message.startswith(b"{"):
        return decode_json(message)
    return {"seq": None, "metrics": []} | _TYPES.decode_as(_TYPES.named("Payload"), message, with_defaults=False)
