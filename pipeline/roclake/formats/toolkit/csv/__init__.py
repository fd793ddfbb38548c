"""Streams CSV into Arrow by column name, as a profiler wrote it or as a spreadsheet resaved it.

header = find_header(probe.text, SIGNATURE)                     # in `recognize`
table = CsvFile(file.path, file.origin, SIGNATURE, warnings=capture.warnings)
for rows in table.batches({"KernelName": NAME, "BeginNs": CLOCK}, free_text="KernelName"):
    ...
"""

from roclake.formats.toolkit.csv.csv_file import CsvFile
from roclake.formats.toolkit.csv.header import Header, column_key, find_header, first_cell
from roclake.formats.toolkit.csv.numbers import CLOCK

__all__ = ["CLOCK", "CsvFile", "Header", "column_key", "find_header", "first_cell"]
