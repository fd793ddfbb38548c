"""CSV as profilers write it and as people save it, streamed into Arrow and bound by column name.

header = find_header(probe.text, SIGNATURE)                     # in `recognize`
table = CsvFile(file.path, file.origin, SIGNATURE, warnings=capture.warnings)
for rows in table.batches({"KernelName": NAME, "BeginNs": CLOCK}, free_text="KernelName"):
    ...
"""

from roclake.formats.toolkit.csv.csv_file import CsvFile
from roclake.formats.toolkit.csv.header import Header, column_key, find_header, first_cell
from roclake.formats.toolkit.csv.numbers import CLOCK

__all__ = ["CLOCK", "CsvFile", "Header", "column_key", "find_header", "first_cell"]
