"""A decoder of raw thread traces that needs no AMD library. See docs/formats/att-tokens.md.

tokens     the token layouts of each GPU generation
scanner    bits to timed tokens
markers    the profiler's messages in the stream: code object loads and clock pairs
occupancy  wave starts and ends
issue      the state machine of a traced gfx9 wave, which records its steps
waves      runs that machine in bounded memory
program    the disassembly as a control-flow graph
stitching  steps to addresses, by walking that graph
rows       steps to instruction rows and wave states
stream     runs all of these over one file
"""

from collections.abc import Iterator

from roclake.formats.trace.decoder import DecodeLimits, Disassembly, RawTrace, Record


class BuiltinDecoder:
    """Decodes gfx9 in full, and the occupancy of gfx10 to gfx12."""

    name = "builtin"
    version = "1"
    reads_instructions_of = (9,)
    """GPU generations, as `RawTrace.gfxip` gives them."""

    def decode(
        self, trace: RawTrace, disassembly: Disassembly, limits: DecodeLimits
    ) -> Iterator[Record]:
        # Numba takes most of a second to import, and most runs have no raw trace.
        from roclake.formats.trace.builtin.stream import decode

        return decode(trace, disassembly, limits)
