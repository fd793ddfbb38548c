"""Prepares the data of the analysis panels: readable shapes, and the places of PC samples."""

import json

import duckdb

from roclake.lake.file_pruning import prune_to_capture
from roclake.report.rows import Catalog, Row
from roclake.support.operator_display import shapes

_SAMPLE_VIEWS = ("pc_samples", "dispatches")


def label_panels(page: Row) -> list[Row]:
    """Give each operator row of a capture's page its `shape`. Returns the rows of kernels."""
    panels = page["panels"]
    operators = [one for category in panels["categories"] or [] for one in category["operators"]]
    shaped = [row for operator in operators for row in operator["shapes"]]
    label_shapes([*shaped, *(panels["modelled"] or [])])
    return [
        *(kernel for row in shaped for kernel in row["kernels"]),
        *(panels["limits"] or []),
        *(page.get("pc_samples", {}).get("places") or []),
    ]


def label_gains(gains: list[Row]) -> list[list[Row]]:
    """Returns the rows to shorten. A chain's name is a list of kernels, and stays whole."""
    label_shapes(gains)
    return [[gain for gain in gains if gain["kind"] != "fusion"]]


def label_shapes(rows: list[Row]) -> None:
    for row in rows:
        row["shape"] = shapes(row["input_dims"], row.get("input_types"))


def sampled_captures(catalog: Catalog) -> set[str]:
    """Those in the table `wanted`."""
    query = """SELECT capture_id FROM _files
        WHERE view_name = 'pc_samples' AND capture_id IN (FROM wanted)"""
    return {capture_id for (capture_id,) in catalog.execute(query).fetchall()}


def pc_samples(catalog: Catalog, capture_id: str, query: str) -> str:
    """JSON. Reads only this capture's files; a damaged one does not stop the refresh."""
    try:
        prune_to_capture(catalog, capture_id, _SAMPLE_VIEWS)
        [(found,)] = catalog.execute(query).fetchall()
    except (duckdb.IOException, duckdb.InvalidInputException):
        return json.dumps({"refused": "The samples could not be read. Run `roclake verify`."})
    finally:
        for view in _SAMPLE_VIEWS:
            catalog.execute(f"DROP VIEW IF EXISTS temp.{view}")
    return str(found)
