"""Perfetto's packets as columns of track events, with their interned names resolved."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from roclake.formats.pftrace.session import Session
from roclake.formats.toolkit.protobuf import (
    Attributes,
    Interned,
    Message,
    as_text,
    binary,
    decode,
    integer,
    number,
    repeated,
)

Ints = NDArray[np.int64]

_PACKET = {
    "timestamp": integer(8),
    "sequence": integer(10),
    "event": binary(11),
    "interned": binary(12),
    "flags": integer(13),
    "follows_loss": integer(42),
    **{name: binary(field.number) for name, field in Session.FIELDS.items()},
}
_EVENT = {
    "category_id": integer(3),
    "annotations": repeated(binary(4)),
    "type": integer(9),
    "name_id": integer(10),
    "track": integer(11),
    "category": binary(22),
    "name": binary(23),
    "count": integer(30),
    "value": number(44),
}
_ANNOTATION = {
    "name_id": integer(1),
    "unsigned": integer(3),
    "signed": integer(4),
    "number": number(5),
    "text": binary(6),
    "name": binary(10),
}
_TABLES = {name: repeated(binary(n)) for n, name in enumerate(("category", "name", "key"), 1)}
_BEGIN, _INSTANT, _COUNTER = 1, 3, 4
_CLEARS_NAMES = 1
_ID_BITS = 32


class Slices(NamedTuple):
    """The beginnings of slices. rocprofv3 annotates each with its end, so ends are not read."""

    name: pa.DictionaryArray
    category: pa.DictionaryArray
    track: pa.Array
    annotations: Attributes
    keys: pa.DictionaryArray
    """The name of each annotation."""


class Packets:
    def __init__(self, root: Message, session: Session) -> None:
        self._root, self._session = root, session
        self._names = {table: Interned() for table in _TABLES}
        self._scope_of_sequence: dict[int, int] = {}
        self._scopes = 0

    def __iter__(self) -> Iterator[Slices | pa.RecordBatch]:
        """Slices, and counter values with their `track`, `timestamp_ns` and `value`."""
        for batch in self._root.batches(1):
            packets = decode(batch, _PACKET)
            self._session.add(packets)
            scopes = self._scopes_of(packets)
            self._intern(packets["interned"], scopes)
            if packets["event"].null_count == len(batch):
                continue
            events = decode(packets["event"], _EVENT)
            type = events["type"].fill_null(0).to_numpy()
            if len(rows := np.flatnonzero((type == _BEGIN) | (type == _INSTANT))):
                yield self._slices(pa.record_batch(events).take(rows), scopes[rows])
            if len(rows := np.flatnonzero(type == _COUNTER)):
                value = pc.coalesce(events["value"], events["count"].cast(pa.float64(), safe=False))
                columns = {"track": events["track"], "timestamp_ns": packets["timestamp"]}
                yield pa.record_batch({**columns, "value": value}).take(rows)

    def _scopes_of(self, packets: dict[str, pa.Array]) -> Ints:
        """A name's id holds within a scope: one sequence of packets, until it clears its names."""
        sequence, flags, follows_loss = (
            packets[name].fill_null(0).to_numpy() for name in ("sequence", "flags", "follows_loss")
        )
        order = np.argsort(sequence, kind="stable")
        sequence, clears = sequence[order], flags[order] & _CLEARS_NAMES > 0
        is_first = np.append(True, sequence[1:] != sequence[:-1])
        scopes = self._scopes + np.cumsum(is_first | clears)
        self._scopes = int(scopes[-1])
        # A sequence's first packet has the flag although nothing was lost.
        losses = follows_loss[order] != 0
        firsts = np.flatnonzero(is_first).tolist()
        for first, end in zip(firsts, [*firsts[1:], len(order)], strict=True):
            own, earlier = scopes[first:end], self._scope_of_sequence.get(int(sequence[first]))
            if earlier is None:
                losses[first] = False
            elif not clears[first]:
                own[own == own[0]] = earlier
            self._scope_of_sequence[int(sequence[first])] = int(own[-1])
        self._session.note(len(self._scope_of_sequence), lost=bool(losses.any()))
        in_order = np.empty_like(scopes)
        in_order[order] = scopes
        return in_order

    def _intern(self, interned: pa.Array, scopes: Ints) -> None:
        if interned.null_count == len(interned):
            return
        scopes = scopes[interned.is_valid().to_numpy(zero_copy_only=False)]
        for table, lists in decode(interned.drop_null(), _TABLES).items():
            if len(flat := lists.flatten()):
                entries = decode(flat, {"id": integer(1), "name": binary(2)})
                owners = scopes[lists.value_parent_indices().to_numpy()]
                self._names[table].add(_scoped(entries["id"], owners), entries["name"])

    def _slices(self, events: pa.RecordBatch, scopes: Ints) -> Slices:
        annotations = Attributes(events["annotations"], _ANNOTATION)
        ids, texts = (annotations.distinct[name] for name in ("name_id", "name"))
        keys = self._resolve(
            "key",
            ids.take(annotations.codes),
            texts.take(annotations.codes),
            scopes[annotations.rows],
        )
        name = self._resolve("name", events["name_id"], events["name"], scopes)
        category = self._resolve("category", events["category_id"], events["category"], scopes)
        return Slices(name, category, events["track"], annotations, keys)

    def _resolve(
        self, table: str, ids: pa.Array, texts: pa.Array, scopes: Ints
    ) -> pa.DictionaryArray:
        """A name is either interned or written out."""
        interned = self._names[table].find(_scoped(ids, scopes))
        if texts.null_count == len(texts):
            return interned
        return pc.coalesce(as_text(texts), interned.cast(pa.string())).dictionary_encode()


def _scoped(ids: pa.Array, scopes: Ints) -> pa.Array:
    own = ids.fill_null(0).to_numpy()
    return pa.array((scopes << _ID_BITS) + own, mask=(own <= 0) | (own >> _ID_BITS != 0))
