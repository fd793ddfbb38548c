"""rocprofv3's CSV and JSON output."""

from pipeline.formats.reader import Reader
from pipeline.formats.rocprofv3.csv_reader import CsvReader

READERS: tuple[Reader, ...] = (CsvReader(),)
