"""Raw thread traces (`.att`), with or without an ATT manifest."""

import re
from collections.abc import Iterator

from roclake.formats.listing import Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, Reader, Source
from roclake.formats.trace import names
from roclake.formats.trace.decoded.reader import with_lower_case_names
from roclake.formats.trace.decoder import HEADER_BYTES, gfxip_of
from roclake.formats.trace.names import RAW_FORMAT
from roclake.formats.trace.raw import manifest
from roclake.formats.trace.raw.grouping import raw_groups
from roclake.settings import Settings
from roclake.settings.caps import MIB
from roclake.settings.traces import HIGHEST_MANIFEST_MIB
from roclake.support.errors import CaptureRefused

_MANIFEST_TEXT = re.compile(r'"traces"\s*:\s*\[\s*\{\s*"(path|shaderEngine)"')


class RawReader(Reader):
    format = RAW_FORMAT
    richness = 10

    def recognize(self, probe: Probe) -> Match | None:
        name = probe.name.lower()
        if names.raw_name(name) or (name.endswith(".att") and gfxip_of(probe.read(HEADER_BYTES))):
            return Match(RAW_FORMAT, "trace")
        if names.code_object_name(name):
            return Match(RAW_FORMAT, "code-object")
        if name.endswith(names.MANIFEST_ENDING) or _looks_like_manifest(probe):
            return Match(RAW_FORMAT, "manifest", notes=_references(probe))
        return None

    def group(self, listing: Listing) -> list[Group]:
        return raw_groups(listing)

    def read(self, source: Source) -> Iterator[Capture]:
        from roclake.formats.trace.raw.capture import read_raw

        return read_raw(with_lower_case_names(source))

    def abilities(self, settings: Settings) -> str:
        from roclake.formats.trace.decoding import decoding_abilities

        return f"{self.version} {decoding_abilities(settings)}"


def _looks_like_manifest(probe: Probe) -> bool:
    text = probe.text
    return (
        text.lstrip()[:1] == "{" and '"shaderEngine"' in text and bool(_MANIFEST_TEXT.search(text))
    )


def _references(probe: Probe) -> tuple[str, ...]:
    try:
        listed = manifest.parse(probe.path, probe.read(HIGHEST_MANIFEST_MIB * MIB))
    except CaptureRefused:
        return ()
    paths = [entry.path for entry in listed.traces] + [entry.path for entry in listed.codeObjects]
    return tuple(dict.fromkeys(filter(manifest.is_usable_path, paths)))
