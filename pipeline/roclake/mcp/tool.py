"""The base classes of tools. The client reads a tool's docstring and its Pydantic fields."""

import json
from abc import abstractmethod
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from roclake.api.session import PageRequest, QuerySession, open_session
from roclake.settings import Settings
from roclake.settings.caps import MIB
from roclake.support.errors import AnalysisRefused

Answer = dict[str, Any]
CaptureName = Annotated[str, Field(description="A capture id, or a unique prefix of one.")]

_BOUNDED_ELSEWHERE = ("rows", "html", "lines")


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    name: ClassVar[str]
    is_read_only: ClassVar[bool] = True
    spans_the_lake: ClassVar[bool] = False
    """Whether its answer can depend on captures that it does not name."""

    @abstractmethod
    def answer(self, session: QuerySession) -> Answer: ...

    def deliver(self, scratch: Path) -> None:
        """Move any file that `answer` made into place. The timeout does not apply here."""

    def respond(self, settings: Settings, scratch: Path) -> str:
        """The answer as JSON, with the clock, coverage and warnings of its captures."""
        settings = settings.model_copy(update={"scratch": str(scratch)})
        with open_session(settings, sandbox=scratch) as session:
            answer = self.answer(session)
            if captures := session.context():
                answer["captures"] = captures
            if self.spans_the_lake:
                answer["lake"] = session.lake_context()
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

    @property
    def paging(self) -> PageRequest:
        return PageRequest(self.offset, self.limit, self.query)


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=datetime.isoformat)
