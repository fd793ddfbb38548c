"""The command that lists a capture's counters and derives others from them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roclake.cli.counter_metrics import print_metrics
from roclake.cli.options import CaptureArgument, ConfigOption, LakeOption, settings_from
from roclake.cli.query import FormatOption, JsonFormatOption, OutputFormat, format_of
from roclake.cli.report import CAPTURE_PANEL
from roclake.cli.terminal import explains_errors, warn
from roclake.support.errors import AnalysisRefused, UsageError

if TYPE_CHECKING:
    import pyarrow as pa

app = typer.Typer()

_HOW_TO_COLLECT = (
    "On gfx90a, gfx942 or gfx950, use `rocprof-compute profile`, or collect counters such as "
    "FETCH_SIZE, WRITE_SIZE, VALUBusy and MfmaUtil with `rocprofv3 --pmc` and keep agent_info.csv"
)


@app.command(rich_help_panel=CAPTURE_PANEL)
@explains_errors
def counters(
    capture: CaptureArgument,
    expressions: Annotated[
        list[str] | None,
        typer.Option(
            "--expr",
            metavar="FORMULA",
            help="A scalar expression, such as 'C0 / max(C1, 1)' or 'Hits := TCC_HIT / TCC_REQ'.",
        ),
    ] = None,
    define: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Tensor definitions, one on each line.")
    ] = None,
    domain: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Where to evaluate --define, if several domains fit."),
    ] = None,
    metrics: Annotated[
        bool, typer.Option("--metrics", help="Only the built-in metrics of its run's kernels.")
    ] = False,
    format: FormatOption = OutputFormat.table,
    as_json: JsonFormatOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """List a capture's counters and built-in metrics, or derive others from them."""
    from roclake.api import counters as api
    from roclake.api.query import QueryResult
    from roclake.cli import query_output

    if expressions and define:
        raise UsageError("--expr", "it cannot be combined with --define", "Give one of them")
    if metrics and (expressions or define):
        raise UsageError("--metrics", "it cannot be combined with a formula", "Give one of them")
    if domain is not None and not define:
        raise UsageError("--domain", "it applies to --define only", "Add that, or leave it out")
    format = format_of(format, as_json)
    settings, notes = settings_from(lake, config), list[str]()
    if metrics:
        if not (rows := api.built_in_metrics(settings, capture)):
            raise AnalysisRefused(capture, "its run has no built-in metrics", _HOW_TO_COLLECT)
        if format is OutputFormat.table:
            print_metrics(rows.to_pylist())
            return
    elif define:
        rows = api.evaluate_file(settings, capture, define, domain)
    elif expressions:
        rows = api.evaluate_expressions(settings, capture, expressions)
    else:
        rows, notes = api.list_series(settings, capture)
    if format is OutputFormat.table:
        rows = _for_a_terminal(rows, derived=bool(define or expressions))
    query_output.PRINTERS[format](QueryResult(rows.schema, iter(rows.to_batches())))
    if format is OutputFormat.table and not (define or expressions):
        print_metrics(api.built_in_metrics(settings, capture).to_pylist())
    for note in notes:
        warn(note)


def _for_a_terminal(rows: "pa.Table", *, derived: bool) -> "pa.Table":
    """Drop empty and redundant columns, and shorten kernel names."""
    import pyarrow as pa

    from roclake.support.kernel_display import short_names

    dropped = {name for name in rows.column_names[:-1] if rows[name].null_count == len(rows)}
    if derived:
        dropped |= {"scope", "unit"} & set(rows.column_names)
    elif rows["scope"].equals(rows["domain"]):
        dropped.add("scope")
    if "kernel_name" in rows.column_names:
        coded = rows["kernel_name"].dictionary_encode().combine_chunks()
        short = pa.array(short_names(coded.dictionary.to_pylist()).values(), pa.string())
        index = rows.column_names.index("kernel_name")
        rows = rows.set_column(index, "kernel_name", short.take(coded.indices))
    return rows.drop_columns(list(dropped))
