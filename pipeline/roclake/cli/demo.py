"""The command that shows roclake on a synthetic fleet."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from roclake.cli.ingest import PANEL
from roclake.cli.options import ConfigOption, WorkersOption, settings_from
from roclake.cli.terminal import FAILED, explains_errors, progress_bar, stderr, stdout
from roclake_flows import runtime

if TYPE_CHECKING:
    from roclake.settings import Settings

app = typer.Typer()

QUESTIONS = {
    "What got slower?": """
SELECT workload, left(name, 34) AS name, coalesce(host, scope) AS "where",
       round(ratio, 2) AS ratio, started_at::DATE AS since, state
FROM regressions WHERE ratio > 1 AND synthetic
QUALIFY row_number() OVER (PARTITION BY group_id ORDER BY lost_ns DESC) = 1
ORDER BY open DESC, lost_ns DESC LIMIT 6""",
    "Which kernels take the most GPU time?": """
SELECT left(kernel_name, 50) AS kernel, sum(calls) AS calls, round(sum(total_ns) / 1e6) AS total_ms
FROM kernel_summary JOIN captures USING (capture_id) WHERE synthetic
GROUP BY kernel_name ORDER BY total_ms DESC LIMIT 5""",
    "What was refused?": "SELECT workload, run, cause FROM quarantine LIMIT 5",
}


@app.command(rich_help_panel=PANEL)
@explains_errors
def demo(
    out: Annotated[
        str, typer.Option("--out", metavar="DIR", help="Folder for the captures and the lake.")
    ] = "demo",
    workers: WorkersOption = None,
    lake: Annotated[
        str | None,
        typer.Option("--lake", metavar="PATH_OR_URL", help="Or ROCLAKE_LAKE, else DIR/lake."),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Generate 30 nights of a synthetic fleet, run the nightly flow on it, and show the results.

    It has a regression across the fleet, a slow host, a recovery and a refused capture, a PyTorch
    training job, and a server whose decode got slower. It needs no GPU, sends no alert, and can be
    repeated.
    """
    from roclake.api.demo import demo_settings, write_captures
    from roclake.api.ingest import headline

    settings = demo_settings(settings_from(lake, config, workers=workers), Path(out))
    captures = write_captures(settings, out)
    stderr().print(f"Wrote 30 nights of synthetic captures to {captures}")
    stderr().print("Running the nightly flow on Prefect and Dask; its first start is the slowest")
    runtime.prepare_run()
    from roclake_flows.nightly import run_nightly

    night = run_nightly([str(captures)], settings, settle_seconds=0, progress_bar=progress_bar)
    stdout().print(Text(f"Synthetic fleet: {headline(night.report)}", "bold"))
    for question, query in QUESTIONS.items():
        _answer(settings, question, query.strip())
    for failure in night.failures:
        stderr().print(failure)
    own = shlex.join(["roclake", "sql", "--lake", settings.lake, "FROM captures LIMIT 5"])
    stdout().print(f"\nAsk your own: {own}", soft_wrap=True)
    if night.dashboard:
        stdout().print(Text.assemble(("Dashboard: ", "bold"), night.dashboard), soft_wrap=True)
    if night.failures or night.report.deferred:
        raise typer.Exit(FAILED)


def _answer(settings: "Settings", question: str, query: str) -> None:
    from roclake.api.query import run_query
    from roclake.cli.query_output import print_as_table

    stdout().print(Text.assemble("\n", (question, "bold"), "\n", (query, "dim"), "\n"))
    with run_query(settings, query) as result:
        print_as_table(result)
