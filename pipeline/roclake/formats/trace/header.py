"""The first eight bytes of a raw thread trace, which are all that tells it from any other file."""

HEADER_BYTES = 8

_GFXIP_BY_LAYOUT = {1: 10, 2: 10, 3: 11, 4: 12, 5: 12}


def gfxip_of(head: bytes) -> int | None:
    """The generation that wrote a trace, or None if this is no trace.

    AMD's decoder tests fewer bits, and invents waves from a text file.
    """
    if len(head) < HEADER_BYTES:
        return None
    header = int.from_bytes(head[:HEADER_BYTES], "little")
    if header & 0x1FFF in (0, 0x11) and (header >> 13) & 7 in (4, 5, 6) and not header >> 33:
        return 9
    if header & 0x7F == 0x11:
        return _GFXIP_BY_LAYOUT.get((header >> 7) & 0x3F)
    return None
