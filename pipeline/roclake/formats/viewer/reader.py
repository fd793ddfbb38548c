"""Reads the viewer's archive, versions 1 to 3."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from roclake.formats.listing import Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Reader, Rows, Source
from roclake.formats.viewer.layout import EXTENSION, FACTS_KEY, MAGIC, UNKNOWN_ARCHITECTURE
from roclake.schema.facts import Facts

if TYPE_CHECKING:
    from roclake.formats.viewer.model import Model

_IN_NS = ("dispatches", "hostCalls", "eventCounters", "monitorIntervals", "codeObjects")
_IN_CYCLES = ("waves", "intervals", "otherSimd")
_IN_NO_VIEW = ("markers", "decoderEvents", "compileReports")


class ViewerReader(Reader):
    format = "viewer"
    richness = 5  # the viewer keeps less than the profiler wrote

    def recognize(self, probe: Probe) -> Match | None:
        is_ours = probe.head.startswith(MAGIC[:6]) or probe.name.lower().endswith(EXTENSION)
        return Match(self.format) if is_ours else None

    def read(self, source: Source) -> Iterator[Capture]:
        from roclake.formats.viewer.container import ViewerArchive
        from roclake.formats.viewer.model import Model

        with (
            source.files[0].path.open("rb") as stream,
            ViewerArchive(source, stream).opened() as opened,
        ):
            model = Model(opened)
            capture = Capture(_facts(model), warnings=list(model.head.warnings))
            capture.rows = _rows(model, capture)
            yield capture


def _facts(model: "Model") -> Facts:
    head, facts = model.head, Facts()
    with suppress(ValueError):
        facts = Facts.model_validate_json(head.metadata.get(FACTS_KEY, "{}"))
    facts.format_version, facts.time_unit = str(model.container.version), head.unit
    facts.details |= {"viewer_name": head.name, "viewer_format": head.format}
    if head.architecture != UNKNOWN_ARCHITECTURE:
        facts.details.setdefault("arch", head.architecture)
    elif head.metadata.get("gfxip", "").isdigit():
        facts.details.setdefault("arch", f"gfx{head.metadata['gfxip']}")
    return facts


def _rows(model: "Model", capture: Capture) -> Iterator[Rows]:
    from roclake.formats.viewer import trace_rows
    from roclake.formats.viewer.timed_rows import timed_rows

    exported_as, in_cycles = capture.facts.identity, model.head.unit == "cycles"
    listing = trace_rows.listing_of(model)
    if len(listing.rows) or in_cycles:
        yield "instruction_listing", listing.table
    if in_cycles:
        yield from trace_rows.ThreadTrace(model, capture, listing)
        if samples := sum(len(next(iter(some.values()), ())) for some in model.observations()):
            capture.warnings.append(f"Its {samples} PC samples are in the raw copy only.")
    else:
        is_timed = False
        for view, rows in timed_rows(model, capture.warnings.append):
            is_timed |= bool(len(rows) and {"start_ns", "timestamp_ns"} & {*rows.schema.names})
            yield view, rows
        capture.facts.identity = None if is_timed else model.container.digest
    yield from trace_rows.source_rows(model)
    capture.facts.identity = exported_as or capture.facts.identity
    for key in (*(_IN_NS if in_cycles else _IN_CYCLES), *_IN_NO_VIEW):
        if (node := model.node.get(key)) and node.count:
            capture.warnings.append(f"Its {node.count} {key} are in the raw copy only.")
