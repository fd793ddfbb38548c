"""What all tools share. A tool is a model: its docstring and fields are what the client reads."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar

import duckdb
from pydantic import BaseModel, ConfigDict, Field

from roclake.analysis.context import context_of, context_of_lake
from roclake.api.catalog import connect, find_capture
from roclake.lake.confinement import confine
from roclake.lake.paging import Pager, PageRequest
from roclake.lake.query import explain
from roclake.settings import Settings
from roclake.settings.caps import MIB
from roclake.support.errors import AnalysisRefused

Answer = dict[str, Any]
CaptureName = Annotated[str, Field(description="A capture id, or a unique start of one.")]

_BOUNDED_ELSEWHERE = ("rows", "html", "lines")


@dataclass
class Call:
    settings: Settings
    catalog: duckdb.DuckDBPyConnection
    scratch: Path
    capture_ids: set[str] = field(default_factory=set)
    """The captures that the answer is about."""

    def capture(self, name: str) -> str:
        self.capture_ids.add(capture_id := find_capture(self.catalog, name))
        return capture_id

    def mention(self, value: Any) -> None:
        """Any capture id within `value` gets its context into the answer."""
        self.capture_ids.update(text for text in _texts(value) if len(text) == 16)


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    name: ClassVar[str]
    is_read_only: ClassVar[bool] = True
    spans_the_lake: ClassVar[bool] = False
    """Whether its answer can rest on captures that it does not name."""

    @abstractmethod
    def answer(self, call: Call) -> Answer: ...

    def deliver(self, scratch: Path) -> None:
        """Move any file that `answer` made into place. This step is never cut short."""

    def respond(self, settings: Settings, scratch: Path) -> str:
        """The answer as JSON, with the clock, coverage and warnings of its captures."""
        settings = settings.model_copy(update={"scratch": str(scratch)})
        with connect(settings) as catalog:
            confine(catalog, scratch, settings.mcp.memory_mib)
            call = Call(settings, catalog, scratch)
            try:
                answer = self.answer(call)
            except duckdb.Error as error:
                raise explain(error) from None
            if captures := context_of(catalog, call.capture_ids):
                answer["captures"] = captures
            if self.spans_the_lake:
                answer["lake"] = context_of_lake(catalog)
        context = {key: value for key, value in answer.items() if key not in _BOUNDED_ELSEWHERE}
        if (size := len(_json(context).encode())) > settings.mcp.max_context_mib * MIB:
            raise AnalysisRefused(
                "MCP_QUERY_CONTEXT_BUDGET",
                f"{size} bytes of context are over the {settings.mcp.max_context_mib:g} MiB limit",
                "Ask about fewer captures, or raise mcp.max_context_mib in the settings",
            )
        return _json(answer)


class PagedTool(Tool):
    offset: int = Field(default=0, ge=0)
    """Rows to skip: the last answer's nextOffset."""
    limit: int = Field(default=100, ge=0)
    """Rows to return; effectiveLimit says if it was lowered. 0 only counts."""
    query: str = ""
    """Keep only rows whose compact JSON, keys included, holds this text in any case."""

    def pager(self, call: Call) -> Pager:
        request = PageRequest(self.offset, self.limit, self.query)
        return Pager(call.catalog, request, call.settings.paging)


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=datetime.isoformat)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
