"""CPUs and GPUs, and the three ways in which CSV rows number them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from roclake.formats.toolkit.arrow.columns import (
    per_distinct,
)
from roclake.schema.tables.events import AGENTS
from roclake.schema.tables.table import INT

MAX_AGENTS = 4096
_REFERENCE = re.compile(r"\s*(agent|gpu|cpu|nic)?[\s_-]*([0-9]{1,18})(?:[.,]0*)?\s*", re.IGNORECASE)
_SCHEMA = pa.schema((column.name, column.type) for column in AGENTS.own_columns)

Agent = dict[str, Any]
"""An unfinished row of `agents`. It also has `name`, `gpu_clock_mhz` and `cpu_clock_mhz`."""


def agent_table(agents: Sequence[Agent]) -> pa.Table:
    rows, counts = [], dict.fromkeys((agent["type"] for agent in agents), 0)
    for agent in sorted(agents, key=lambda agent: agent["agent"] or 0):
        is_gpu = agent["type"] == "GPU"
        product = agent.get("product")
        rows.append(
            {
                **agent,
                "type_index": counts[agent["type"]],
                "arch": agent.get("name") if is_gpu else None,
                "product": None if product in ("", "unknown") else product,
                "max_clock_mhz": agent.get("gpu_clock_mhz" if is_gpu else "cpu_clock_mhz"),
            }
        )
        counts[agent["type"]] += 1
    return pa.Table.from_pylist(rows, _SCHEMA)


class AgentNumbers:
    """Turns `4`, `Agent 4` or `GPU 0` into the logical node id."""

    def __init__(self, agents: pa.Table | None, warn: Callable[[str], None]) -> None:
        rows = [] if agents is None else agents.to_pylist()
        self._warn = warn
        self._by_type = {(row["type"], row["type_index"]): row["agent"] for row in rows}
        self._by_node = {row["node_id"]: row["agent"] for row in rows}
        self._gpus = {row["agent"] for row in rows if row["type"] == "GPU"}
        self._absolute: bool | None = None

    def learn_from(self, gpus: pa.Array) -> None:
        """Infer whether `--agent-index absolute` was used, from the agents that ran kernels."""
        references = (_REFERENCE.fullmatch(text) for text in gpus.dictionary.to_pylist())
        numbers = {int(m[2]) for m in references if m and (m[1] or "agent").lower() == "agent"}
        if self._absolute is None and numbers:
            nodes_are_gpus = all(self._by_node.get(number) in self._gpus for number in numbers)
            self._absolute = nodes_are_gpus and not numbers <= self._gpus

    def resolve(self, references: pa.Array) -> pa.Array:
        return per_distinct(references, self._logical_id, INT)

    def _logical_id(self, reference: str) -> int | None:
        match = _REFERENCE.fullmatch(reference)
        if match is None:
            if reference.strip('" '):
                self._warn("Some rows name their agent in an unknown way, and were given none.")
            return None
        type, number = (match[1] or "agent").upper(), int(match[2])
        if type == "AGENT":
            return self._by_node.get(number) if self._absolute else number
        if self._by_type:
            return self._by_type.get((type, number))
        self._warn("There is no agent_info.csv, so `agent` counts GPUs only, as in GPU 0.")
        return number if type == "GPU" else None
