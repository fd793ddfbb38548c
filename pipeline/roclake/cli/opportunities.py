"""Commands that say what to optimize."""

from dataclasses import asdict
from typing import Annotated

import typer

from roclake.cli.options import ConfigOption, JsonOption, LakeOption, settings_from
from roclake.cli.regressions import PANEL, MarkdownOption, printer_for
from roclake.cli.terminal import explains_errors, print_json

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
@explains_errors
def explain(
    target: Annotated[
        str,
        typer.Argument(
            metavar="CAPTURE_OR_RUN",
            help="A capture's file or folder, which needs no lake. Or a capture id or its prefix, "
            "a run, workload/run, or a workload for its latest run.",
        ),
    ],
    as_json: JsonOption = False,
    markdown: MarkdownOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Show on one screen where the GPU time goes, and what there is to gain."""
    from roclake.api import opportunities as api
    from roclake.cli.explanation_output import show_explanation

    printer = printer_for(as_json, markdown)
    explanation = api.explain(settings_from(lake, config), target)
    if as_json:
        print_json(asdict(explanation))
    else:
        show_explanation(explanation, printer)


@app.command(rich_help_panel=PANEL)
@explains_errors
def opportunities(
    workloads: Annotated[
        list[str] | None, typer.Option("--workload", metavar="NAME", help="Only this workload.")
    ] = None,
    top: Annotated[
        int, typer.Option("--top", min=1, help="Gains in each list. `--json` prints all.")
    ] = 10,
    as_json: JsonOption = False,
    markdown: MarkdownOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Rank what the fleet could gain, by share of a run times the `gpu_hours` label."""
    from roclake.api import opportunities as api
    from roclake.api.catalog import connect
    from roclake.cli.opportunity_output import show_opportunities

    printer = printer_for(as_json, markdown)
    with connect(settings_from(lake, config)) as catalog:
        rows = api.opportunities(catalog, workloads or ())
    if as_json:
        print_json(rows)
    else:
        show_opportunities(rows, top, printer)
