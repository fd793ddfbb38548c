"""Thread traces: raw, decoded, and inside .rgp files.

decoded/, raw/, rgp/   one reader each
amd/, builtin/         the two decoders of raw traces; `decoder` is their interface
disassembly/           the code that they decode against
decoding               chooses and runs a decoder
rows                   turns the records of a decoder or a decoded folder into rows
"""

from roclake.formats.reader import Reader
from roclake.formats.trace.decoded.reader import FolderReader
from roclake.formats.trace.raw.reader import RawReader
from roclake.formats.trace.rgp.reader import RgpReader

# Folders are grouped first, so that raw files can see which of them were decoded.
READERS: tuple[Reader, ...] = (FolderReader(), RawReader(), RgpReader())
