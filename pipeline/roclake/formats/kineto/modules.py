"""Finds the `nn.Module` path of an operator, from the Python frames around it."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.kineto.categories import MODULES
from roclake.formats.toolkit.arrow.columns import Column, encoded
from roclake.formats.toolkit.arrow.nesting import RangeTree
from roclake.formats.toolkit.arrow.spool import Process, Spool

FRAME_PREFIX = "nn.Module: "
_MAX_DEPTH = 64


def operators_of(process: Process, spool: Spool) -> Iterator[pa.Table]:
    """Its operators, each with a `module` such as `Model_0/Layer_3/Linear_12`, or NULL."""
    frames = RangeTree(lambda: process.tables(MODULES), spool)
    for operators in process.tables("operators"):
        innermost = encoded(frames.around(operators))
        paths = _paths(frames, innermost.dictionary)
        yield operators.append_column("module", encoded(paths).take(innermost.indices))


def _paths(tree: RangeTree, ids: Column) -> Column:
    paths = pa.nulls(len(ids), pa.string())
    for _ in range(_MAX_DEPTH):
        if ids.null_count == len(ids):
            break
        frames = tree.rows(ids)
        names = pc.utf8_slice_codeunits(frames["name"], len(FRAME_PREFIX))
        paths = pc.coalesce(pc.binary_join_element_wise(names, paths, "/"), paths, names)
        ids = frames["parent_id"]
    return paths
