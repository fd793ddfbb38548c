"""The viewer's model of a capture, validated as the viewer does, as Arrow tables."""

import re
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from roclake.formats.toolkit.json import Node
from roclake.formats.viewer import records
from roclake.formats.viewer.container import ViewerArchive
from roclake.formats.viewer.layout import CHUNK_ROWS, LATEST_TIME

M = TypeVar("M", bound=BaseModel)

_LATEST_ORIGIN = 2**63 - 1 - LATEST_TIME


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True)


class Head(_Strict):
    """The small fields of `capture`."""

    id: str
    name: str
    format: str
    architecture: str
    unit: Literal["ns", "cycles"]
    origin: str
    start: FiniteFloat
    end: FiniteFloat
    warnings: list[str]
    metadata: dict[str, str]
    offsets: dict[str, int] = Field(default_factory=dict, alias="seTimeOffsets")


class CounterInfo(_Strict):
    description: str
    block: str
    expression: str
    is_derived: bool | None = Field(default=None, alias="isDerived")


class SamplePlace(BaseModel):
    """What roclake adds to a series, so that its scope need not be parsed."""

    kind: str | None = None
    scope: str | None = None
    agent: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    dispatch_id: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    xcc: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    shader_engine: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    instance: int | None = Field(default=None, ge=-(2**63), lt=2**63)


class ViewerSeries(_Strict):
    name: str
    unit: str
    scope: str
    definition: CounterInfo | None = None
    place: SamplePlace | None = Field(default=None, alias="roclake")


class Model:
    """Its inline lists are loaded into memory, since the cap on the manifest bounds them."""

    def __init__(self, container: ViewerArchive) -> None:
        self.container, self.malformed = container, container.malformed
        self.node = container.root["capture"]
        self.head = self._load(Head, self.node)
        self.lists = {key: self._list(key, self.node[key]) for key in records.REQUIRED}
        self.lists |= {key: self._list(key, self.node.get(key)) for key in records.OPTIONAL}
        if not re.fullmatch("-?[0-9]{1,19}", self.head.origin):
            raise self.malformed(f"its origin {self.head.origin!r:.40} is not a whole number")
        self.origin = int(self.head.origin)
        if abs(self.origin) > _LATEST_ORIGIN or self.head.end < self.head.start:
            raise self.malformed("it ends before it starts, or its origin is out of range")
        self._check_waves()
        self.snapshots = {
            recorded: container.require_member(member.load(), "the source")
            for recorded, member in container.root["sources"].members.items()
        }
        self.inline_sources = self.node["sources"].members
        self._instruction_chunks = self._check_instruction_chunks()
        self._observations = self.optional("pcSamplingObservations")
        self._observation_chunks = self._check_observation_chunks()

    def optional(self, key: str) -> Node | None:
        node = self.node.get(key)
        if node is None or node.is_object:
            return node
        if node.load() is not None:
            raise self.malformed(f"`{key}` is not an object")
        return None

    def times(self, relative: pa.Array | pa.ChunkedArray) -> Any:
        """Absolute integer times, on the capture's clock."""
        if (pc.max(pc.abs(relative)).as_py() or 0) > LATEST_TIME:
            raise self.malformed("a time is too far from its origin to be exact")
        return pc.add(pc.round(relative).cast(pa.int64()), self.origin)

    def table(self, node: Node, fields: records.Fields) -> pa.Table:
        rows = node.table(fields).combine_chunks()
        for name, column in zip(rows.schema.names, rows.columns, strict=True):
            is_float = column.type == pa.float64()
            if is_float and not pc.all(pc.is_finite(column), min_count=0).as_py():
                raise self.malformed(f"in {node.label}, a value of `{name}` is not finite")
        return rows

    def series(self) -> Iterator[tuple[ViewerSeries, pa.Table]]:
        listed = self.node["counters"]
        self.container.settings.caps.require_records(self.container.origin, "series", listed.count)
        for node in listed.elements():
            yield self._load(ViewerSeries, node), self.table(node["points"], records.POINT)

    def instructions(self) -> Iterator[pa.Table]:
        count = self.node["instructions"].count
        self.container.limits.require("instructions", count)
        yield self.table(self.node["instructions"], records.INSTRUCTION)
        for chunk in self.container.chunks(self._instruction_chunks):
            if chunk.count > CHUNK_ROWS:
                raise self.malformed(f"a chunk has over {CHUNK_ROWS} instructions")
            self.container.limits.require("instructions", count := count + chunk.count)
            yield self.table(chunk, records.INSTRUCTION)

    def observations(self) -> Iterator[dict[str, pa.Array]]:
        """The text of PC samples, by column."""
        if self._observations is None:
            return
        names = self._observations["columns"].load()
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise self.malformed("the columns of its observations are not a list of names")
        self.container.limits.require("observations", self._observations["rows"].count)
        for rows in self._observation_rows(self._observations["rows"]):
            cells = rows["cells"].combine_chunks()
            if pc.any(pc.not_equal(cells.value_lengths(), len(names))).as_py():
                raise self.malformed(f"an observation does not have its {len(names)} columns")
            texts = cells.flatten().field("value")
            yield {name: texts[index :: len(names)] for index, name in enumerate(names)}

    def _observation_rows(self, inline: Node) -> Iterator[pa.Table]:
        yield from inline.tables(records.OBSERVATION)
        if self.container.version < 3:
            return
        left = self.container.root["observation_count"].load()
        for chunk in self.container.chunks(self._observation_chunks):
            if not 1 <= chunk.count <= CHUNK_ROWS:
                raise self.malformed(f"a chunk does not have 1 to {CHUNK_ROWS} observations")
            if (left := left - chunk.count) < 0:
                break
            yield from chunk.tables(records.OBSERVATION)
        if left:
            raise self.malformed("its observations do not add up to `observation_count`")

    def _list(self, key: str, node: Node | None) -> pa.Table:
        fields = (records.REQUIRED | records.OPTIONAL)[key]
        if node is None:
            return pa.schema([(name, field.type) for name, field in fields.items()]).empty_table()
        self.container.settings.caps.require_records(self.container.origin, key, node.count)
        return self.table(node, fields)

    def _load(self, model: type[M], node: Node) -> M:
        keys = {field.alias or name for name, field in model.model_fields.items()}
        try:
            return model.model_validate({k: v.load() for k, v in node.members.items() if k in keys})
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))[:80]
            raise self.malformed(f"in {node.label}, `{place}` is wrong ({first['msg']})") from None

    def _check_waves(self) -> None:
        waves = self.lists["waves"]
        if pc.any(pc.less(waves["end"], waves["start"])).as_py():
            raise self.malformed("a wave ends before it starts")
        paths = {self.container.require_member(id, "the wave") for id in waves["id"].to_pylist()}
        if len(paths) < len(waves):
            raise self.malformed("two waves have one id")

    def _check_instruction_chunks(self) -> list[str]:
        paths = self.container.chunk_paths("instruction_chunks", "instructions/")
        version = self.container.version
        if version == 1 and paths:
            raise self.malformed("version 1 keeps instructions inline")
        if version > 1 and self.node["instructions"].count:
            raise self.malformed(f"version {version} keeps instructions in chunks")
        self.container.limits.require("instruction chunks", len(paths))
        return paths

    def _check_observation_chunks(self) -> list[str]:
        paths = self.container.chunk_paths("observation_chunks", "observations/")
        node = self.container.root.get("observation_count")
        count = node and node.load()
        if self.container.version < 3:
            if paths or count is not None:
                raise self.malformed("only version 3 has chunks or a count of observations")
            return paths
        if self._observations is None or self._observations["rows"].count:
            raise self.malformed("version 3 needs `pcSamplingObservations`, with no inline rows")
        if type(count) is not int or count < 0:
            raise self.malformed("version 3 needs `observation_count`")
        self.container.limits.require("observations", count)
        return paths
