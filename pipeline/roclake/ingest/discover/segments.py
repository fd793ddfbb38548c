"""The files of the source cache: sorted keys in compressed blocks, decoded only when needed."""

import heapq
import io
import zipfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import orjson
import zstandard

Item = tuple[str, Any]

DAMAGE = (zipfile.BadZipFile, zstandard.ZstdError, ValueError, KeyError, EOFError)
_BLOCK_KEYS = 256
_OPEN_BLOCKS = 8


def encode_segment(items: Iterable[Item], readers: str) -> bytes:
    """`items` are in key order. `readers` names the versions that gave them."""
    data, items = io.BytesIO(), iter(items)
    first_keys: list[str] = []
    with zipfile.ZipFile(data, "w") as archive:
        while block := dict(islice(items, _BLOCK_KEYS)):
            archive.writestr(str(len(first_keys)), zstandard.compress(orjson.dumps(block), 1))
            first_keys.append(next(iter(block)))
        archive.writestr("index", orjson.dumps({"readers": readers, "first_keys": first_keys}))
    return data.getvalue()


class Segment:
    """Look-ups are cheap in about key order. A damaged block reads as empty."""

    def __init__(self, data: bytes) -> None:
        archive = zipfile.ZipFile(io.BytesIO(data))
        index = orjson.loads(archive.read("index"))
        self.readers: str = index["readers"]
        self._first_keys: list[str] = index["first_keys"]

        @lru_cache(_OPEN_BLOCKS)
        def block(number: int) -> dict[str, Any]:
            try:
                return dict(orjson.loads(zstandard.decompress(archive.read(str(number)))))
            except DAMAGE:
                return {}

        self._block = block

    def get(self, key: str) -> Any:
        after = bisect_right(self._first_keys, key)
        return self._block(after - 1).get(key) if after else None

    def items(self, prefix: str) -> Iterator[Item]:
        """Those whose keys start with `prefix`, in key order."""
        keys = self._first_keys
        end = bisect_right(keys, prefix, key=lambda key: key[: len(prefix)])
        for number in range(max(bisect_right(keys, prefix) - 1, 0), end):
            yield from (item for item in self._block(number).items() if item[0].startswith(prefix))


def merged(newest_first: Sequence[Iterable[Item]]) -> Iterator[Item]:
    """The newest value of each key, in key order."""
    by_key = itemgetter(0)
    return (next(same) for _, same in groupby(heapq.merge(*newest_first, key=by_key), by_key))
