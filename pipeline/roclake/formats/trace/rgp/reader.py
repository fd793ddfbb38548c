"""Finds .rgp files."""

from collections.abc import Iterator

from roclake.formats.listing import Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Reader, Source
from roclake.formats.trace.rgp import B00P_MAGIC, RDF_MAGIC
from roclake.settings import Settings


class RgpReader(Reader):
    format = "rgp"

    def recognize(self, probe: Probe) -> Match | None:
        name = probe.name.lower()
        # AMD's memory, ray-tracing and crash tools write the newer container too.
        other_tool = name.endswith((".rmv", ".rra", ".rgd"))
        signed = probe.head.startswith((B00P_MAGIC, RDF_MAGIC)) and not other_tool
        return Match(self.format, capped=True) if signed or name.endswith(".rgp") else None

    def read(self, source: Source) -> Iterator[Capture]:
        from roclake.formats.trace.rgp.capture import read_rgp

        return read_rgp(source)

    def abilities(self, settings: Settings) -> str:
        from roclake.formats.trace.decoding import decoding_abilities

        return f"{self.version} {decoding_abilities(settings)}"
