"""Lists one capture's counters, and evaluates expressions and definitions on them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from roclake.analysis.counters.per_dispatch import DURATION, DispatchCounters, lacking
from roclake.analysis.counters.recorded import (
    PER_DISPATCH,
    VIEWS,
    CounterSeries,
    Query,
    read_series,
)
from roclake.analysis.counters.sampled import evaluate_domain
from roclake.analysis.counters.scalars import evaluate_scalars
from roclake.api.catalog import connect, find_capture, find_unarchived, with_stored_settings
from roclake.lake.file_pruning import prune_to_capture
from roclake.lake.query import explain
from roclake.settings import Settings
from roclake.settings.formulas.definitions import in_order, parse_scalars, read_definitions
from roclake.settings.formulas.syntax import Definition
from roclake.support.errors import AnalysisRefused, UsageError

_MAX_CHOICES = 6
_IS_ANALYZED = (
    "FROM evidence WHERE capture_id = $capture AND kind = 'profiler_metrics' AND rows > 0"
)
_KERNEL_METRICS = """
SELECT kernel_metrics.* FROM kernel_metrics
SEMI JOIN captures ON capture_id = $capture
    AND captures.workload = kernel_metrics.workload AND captures.run = kernel_metrics.run
ORDER BY gpu_model, kernel_name, metric
"""


def list_series(settings: Settings, capture: str) -> tuple[pa.Table, list[str]]:
    """The raw series, and a note for each configured definition that lacks an input."""
    with _recorded(settings, capture) as (_, series):
        rows = [
            {"series": f"C{number}"}
            | {key: getattr(one, key) for key in ("name", "points", "domain", "scope")}
            for number, one in enumerate(series)
        ]
    inputs = {DURATION, *(one.name for one in series if one.domain == PER_DISPATCH)}
    notes = [
        f"{name} is not derived for its dispatches, which lack {', '.join(sorted(needed))}."
        for name, needed in lacking(with_stored_settings(settings).counters.parsed, inputs).items()
        if needed
    ]
    return pa.Table.from_pylist(rows), notes


def built_in_metrics(settings: Settings, capture: str) -> pa.Table:
    """The rows of `kernel_metrics` for a capture's run."""
    with connect(settings) as catalog:
        chosen = {"capture": find_capture(catalog, capture)}
        return catalog.sql(_KERNEL_METRICS, params=chosen).to_arrow_table()


def evaluate_expressions(settings: Settings, capture: str, expressions: Sequence[str]) -> pa.Table:
    limits = with_stored_settings(settings).counters
    definitions = parse_scalars(expressions, limits)
    with _recorded(settings, capture) as (query, series):
        return evaluate_scalars(query, series, definitions, limits)


def evaluate_file(
    settings: Settings, capture: str, path: Path, domain: str | None = None
) -> pa.Table:
    """The rows of every definition, in the file's order."""
    limits = with_stored_settings(settings).counters
    written = read_definitions(path, limits)
    definitions = in_order(written, limits)
    with _recorded(settings, capture) as (query, series):
        chosen = _domain(series, definitions, domain)
        if chosen[0].domain == PER_DISPATCH:
            results = DispatchCounters(query).evaluate(definitions, limits)
        else:
            results = evaluate_domain(query, chosen, definitions, limits)
    if not results:
        raise UsageError(str(path), "it uses no counter", "Define something from one")
    return pa.concat_tables(results[one.name] for one in written if one.name in results)


@contextmanager
def _recorded(settings: Settings, capture: str) -> Iterator[tuple[Query, list[CounterSeries]]]:
    with connect(settings) as catalog:

        def query(sql: str, parameters: Mapping[str, Any] | None) -> pa.Table:
            try:
                return catalog.sql(sql, params=parameters).to_arrow_table()
            except duckdb.IOException as error:
                raise explain(error) from None

        capture_id = find_unarchived(catalog, capture)
        prune_to_capture(catalog, capture_id, VIEWS)
        if not (series := read_series(query)):
            remedy = "Collect some, as with `rocprofv3 --pmc`"
            cause = "it has no counters"
            if query(_IS_ANALYZED, {"capture": capture_id}).num_rows:
                cause += ", only the metrics that rocprof-compute made of them"
                remedy = "Add --metrics, or query the view profiler_metrics"
            raise AnalysisRefused(capture_id, cause, remedy)
        yield query, series


def _domain(
    series: Sequence[CounterSeries], definitions: Sequence[Definition], wanted: str | None
) -> list[CounterSeries]:
    """The series of the domain that was named, or else of the one that best fits the file."""
    domains: dict[str, list[CounterSeries]] = defaultdict(list)
    for one in series:
        domains[one.domain].append(one)
    if wanted is None:
        used = {step.text for definition in definitions for step in definition.references}
        fit = {name: len(used & {one.name for one in own}) for name, own in domains.items()}
        best = max(fit.values())
        fitting = [name for name in domains if fit[name] == best]
    else:
        fitting = [name for name in domains if _words(name) == _words(wanted)]
    if len(fitting) != 1:
        cause = f"{len(fitting)} domains fit" if fitting else f"there is no domain '{wanted}'"
        choices = ", ".join(f"'{name}'" for name in (fitting or list(domains))[:_MAX_CHOICES])
        raise UsageError("--domain", cause, f"Name one, such as {choices}")
    return domains[fitting[0]]


def _words(domain: str) -> list[str]:
    """Ignore the `·` between a domain's parts, which is hard to type."""
    return domain.replace("·", " ").lower().split()
