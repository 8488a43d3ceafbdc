"""Binary Sparkplug B payloads, written field by field with the numbers that the specification gives."""

import struct

INT_8, INT_16, INT_32, INT_64, UINT_32, UINT_64, FLOAT, DOUBLE, BOOLEAN, TEXT = 1, 2, 3, 4, 7, 8, 9, 10, 11, 12
DATE_TIME, TEMPLATE = 13, 19
START_MS = 1_772_438_400_000
_METRIC = {"name": 1, "alias": 2, "timestamp": 3, "datatype": 4, "is_historical": 5, "is_null": 7, "int_value": 10}
_METRIC |= {"long_value": 11, "double_value": 13, "boolean_value": 14, "string_value": 15}


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def metric(quality=None, members=None, **fields):
    data = b"".join(_field(_METRIC[name], value) for name, value in fields.items())
    if quality is not None:
        data += _field(9, _field(1, "Quality") + _field(2, _field(1, INT_32) + _field(3, quality)))
    if members is not None:
        data += _field(18, b"".join(_field(2, member) for member in members))
    return data


def payload(*metrics, second=0):
    return _field(1, START_MS + 1000 * second) + b"".join(_field(2, each) for each in metrics) + _field(3, second % 256)
