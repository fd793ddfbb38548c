"""Writes protobuf's wire format, apart from the library that the readers decode it with."""

import struct


def varint(value):
    value, out = value % 2**64, bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def field(number, value):
    """An integer, a float, text or bytes; a list repeats the field, and None leaves it out."""
    if value is None:
        return b""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, list):
        return b"".join(field(number, each) for each in value)
    if isinstance(value, dict):
        value = message(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def message(fields):
    """Values by field number. A dict is a nested message."""
    return b"".join(field(number, value) for number, value in fields.items())
