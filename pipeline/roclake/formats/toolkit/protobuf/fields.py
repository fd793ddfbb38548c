"""Declares the fields to read from a message, and has the library build a class for them."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Declared
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

INTEGER, NUMBER, BINARY = Declared.TYPE_INT64, Declared.TYPE_DOUBLE, Declared.TYPE_BYTES


class Damaged(Exception):
    """The bytes are not the expected message. Its text is the cause."""


class Field(NamedTuple):
    number: int
    type: Any
    repeated: bool = False
    children: tuple[tuple[str, "Field"], ...] = ()


Fields = Mapping[str, Field]


def integer(number: int) -> Field:
    """Any varint, as an int64."""
    return Field(number, INTEGER)


def number(number: int) -> Field:
    return Field(number, NUMBER)


def binary(number: int) -> Field:
    """Bytes, a string that may not be UTF-8, or a message that is decoded later."""
    return Field(number, BINARY)


def message(number: int, **children: Field) -> Field:
    """A nested message, for `parse` only."""
    return Field(number, Declared.TYPE_MESSAGE, children=tuple(children.items()))


def repeated(field: Field) -> Field:
    return field._replace(repeated=True)


def parse(data: bytes | memoryview, fields: Fields) -> Any:
    """One message as an object, for those that are few. An absent field is 0 or empty."""
    try:
        return message_class(tuple(fields.items())).FromString(data)
    except DecodeError:
        raise Damaged("a message in it is not valid protobuf") from None


@cache
def message_class(fields: tuple[tuple[str, Field], ...]) -> Any:
    file = FileDescriptorProto(name="fields.proto")
    _declare(file.message_type.add(name="Root"), fields)
    pool = DescriptorPool()
    pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName("Root"))


def _declare(owner: DescriptorProto, fields: tuple[tuple[str, Field], ...]) -> None:
    for name, field in fields:
        label = Declared.LABEL_REPEATED if field.repeated else Declared.LABEL_OPTIONAL
        declared = owner.field.add(name=name, number=field.number, type=field.type, label=label)
        if field.type == Declared.TYPE_MESSAGE:
            declared.type_name = f"Message{field.number}"
            _declare(owner.nested_type.add(name=declared.type_name), field.children)
