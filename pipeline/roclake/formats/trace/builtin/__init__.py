"""A decoder of raw thread traces that needs no AMD library. See docs/formats/att-tokens.md.

tokens     how each GPU generation lays its tokens out, as tables
scanner    bits to timed tokens
markers    what the profiler wrote into the stream: code objects and clock pairs
occupancy  wave starts and ends
issue      the state machine of a traced gfx9 wave, which records its steps
waves      runs that machine in bounded memory
stitching  steps to addresses, by walking the disassembly
rows       steps to instruction rows and wave states
stream     all of it, over one file
"""

from collections.abc import Iterator

from roclake.formats.trace.decoder import Disassembly, Limits, RawTrace, Record


class BuiltinDecoder:
    """Decodes gfx9 in full, and the occupancy of gfx10 to gfx12."""

    name = "builtin"
    version = "1"

    def decode(self, trace: RawTrace, disassembly: Disassembly, limits: Limits) -> Iterator[Record]:
        # Numba takes most of a second to import, and most runs meet no raw trace.
        from roclake.formats.trace.builtin.stream import decode

        return decode(trace, disassembly, limits)
