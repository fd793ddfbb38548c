"""Settings for paged queries, source pages and the MCP server."""

from pydantic import Field, PositiveFloat, PositiveInt

from roclake.settings.section import Section


class PagingSettings(Section):
    """The `[paging]` section, for wave queries and the MCP server."""

    max_rows: PositiveInt = 1000
    """Rows in one page. A larger `limit` is lowered to it."""
    max_row_mib: PositiveFloat = 4
    """Size of one row as JSON. With `query`, every row counts, on the page or not."""
    max_page_mib: PositiveFloat = 16
    """Size of a page's rows as JSON."""


class SourceCodeSettings(Section):
    """The `[source_code]` section."""

    map: dict[str, str] = Field(default_factory=dict)
    """Where recorded source files or folders are now, as in `"/build/src" = "~/project/src"`."""
    max_file_mib: PositiveFloat = 512
    """Size of a source file that is read by page."""
    max_lines: PositiveInt = 200
    """Lines in one page of source."""
    max_page_mib: PositiveFloat = 2
    """Size of those lines together."""


class McpSettings(Section):
    """The `[mcp]` section."""

    seconds: float = Field(default=120, gt=0, le=86_400)
    """Timeout of one tool call."""
    max_context_mib: PositiveFloat = 16
    """JSON size of an answer, not counting its rows or its timeline."""
    memory_mib: PositiveInt = 4096
    """Memory that DuckDB may use for one call, before it spills to the scratch folder."""
