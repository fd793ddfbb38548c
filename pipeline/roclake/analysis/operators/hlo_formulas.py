"""The cost of an XLA operation, whose name says too little. Its `concrete_inputs` describe it."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

from roclake.analysis.operators.formulas import Cost, Formula
from roclake.analysis.operators.inputs import Inputs, require
from roclake.schema.dtypes import element_type


def hlo_formula(values: str | None) -> Formula | None:
    if values and values.startswith("{"):
        with suppress(ValueError, KeyError, RecursionError):
            work = json.loads(values)
            return Formula(str(work["kind"]), "", partial(_cost, work))
    return None


def _cost(work: dict[str, Any], inputs: Inputs) -> Cost:
    results = Inputs(json.dumps(work.get("output_dims")), json.dumps(work.get("output_types")))
    read, written = (side.tensors(*range(len(side))) for side in (inputs, results))
    moved = sum(tensor.bytes for tensor in (*read, *written))
    if "products" not in work:
        is_double = any(tensor.type.name == "fp64" for tensor in (*read, *written))
        elements = max(tensor.elements for tensor in (*read, *written))
        return Cost(elements, moved, "fp64" if is_double else "fp32")
    require(isinstance(work["products"], int))
    type = element_type(str(work.get("type", ""))) or inputs.tensor(0).type
    return Cost(2 * work["products"], moved, type.name)
