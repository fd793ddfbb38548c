"""rocprofv3's CSV and JSON output."""

from roclake.formats.reader import Reader
from roclake.formats.rocprofv3.csv_reader import CsvReader
from roclake.formats.rocprofv3.json_reader import JsonReader

# CSV groups first, so that it keeps the statistics and settings that both forms use.
READERS: tuple[Reader, ...] = (CsvReader(), JsonReader())
