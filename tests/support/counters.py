"""Counters of one capture as DuckDB tables, to evaluate on without a lake."""

import pyarrow as pa

from roclake.analysis.counters.per_dispatch import DispatchCounters
from roclake.analysis.counters.recorded import VIEWS, read_series
from roclake.analysis.counters.sampled import evaluate_domain
from roclake.analysis.counters.scalars import evaluate_scalars
from roclake.lake import engine
from roclake.schema.tables import TABLES
from roclake.settings.formulas.definitions import in_order, parse_definitions, parse_scalars
from roclake.settings.formulas.limits import CounterLimits

LIMITS = CounterLimits()


def parsed(text, limits=LIMITS):
    return in_order(parse_definitions("file", text, limits), limits)


def samples(name, points, **place):
    """Rows of `counter_samples`, from pairs of time and value."""
    return [{"counter_name": name, "timestamp_ns": t, "value": v, **place} for t, v in points]


class Recorded:
    """Each view is given as a list of rows, or as a query that makes them."""

    def __init__(self, **views):
        self._sql = engine.connect(threads=1)
        for view in VIEWS:
            given, schema = views.get(view, []), TABLES[view].file_schema
            listed = [] if isinstance(given, str) else given
            self._sql.from_arrow(pa.Table.from_pylist(listed, schema)).create(view)
            if isinstance(given, str):
                self._sql.execute(f"INSERT INTO {view} BY NAME {given}")
        self.series = read_series(self.query)

    def query(self, sql, parameters):
        return self._sql.sql(sql, params=parameters).to_arrow_table()

    def scalars(self, *expressions, limits=LIMITS):
        definitions = parse_scalars(expressions, limits)
        return evaluate_scalars(self.query, self.series, definitions, limits)

    def tensors(self, text, limits=LIMITS):
        return evaluate_domain(self.query, self.series, parsed(text, limits), limits)

    def per_dispatch(self, text, limits=LIMITS):
        return DispatchCounters(self.query).evaluate(parsed(text, limits), limits)


def columns(table, *names):
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))
