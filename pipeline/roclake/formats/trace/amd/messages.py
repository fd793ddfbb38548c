"""The messages between the worker and the decoder's child process, besides records and errors."""

import pickle
import struct
from dataclasses import dataclass

LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Loaded:
    interface: str


@dataclass(frozen=True)
class NotLoaded:
    reason: str


@dataclass(frozen=True)
class CodeWanted:
    """Answered with a Code or None. The worker keeps the disassembly, to list it afterwards."""

    code_object_id: int
    address: int


@dataclass(frozen=True)
class Parsed:
    status: int


def framed(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(body)) + body
