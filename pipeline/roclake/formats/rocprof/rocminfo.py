"""The agents in the output of `rocminfo`, which rocprof saves as `<stem>.sysinfo.txt`."""

import re

import pyarrow as pa

from roclake.formats.reader import LocalFile
from roclake.settings.caps import MIB
from roclake.support.text import decode_text

_MOST_BYTES = 8 * MIB
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_AGENT_TITLE = re.compile(r"^Agent [0-9]+ *$", re.MULTILINE)
_TEXTS = {
    "type": "Device Type",
    "arch": "Name",
    "product": "Marketing Name",
    "vendor": "Vendor Name",
    "uuid": "Uuid",
}
_NUMBERS = {
    "agent": "Node",
    "node_id": "Node",
    "location_id": "BDFID",
    "cu_count": "Compute Unit",
    "wave_size": "Wavefront Size",
    "max_clock_mhz": "Max Clock Freq. (MHz)",
}
_SCHEMA = pa.schema(
    [(name, pa.string()) for name in _TEXTS]
    + [(name, pa.int64()) for name in (*_NUMBERS, "type_index")]
)


def read_agents(file: LocalFile) -> pa.Table:
    with file.path.open("rb") as stream:
        text = _COLOUR.sub("", decode_text(stream.read(_MOST_BYTES)))
    agents = []
    counts: dict[object, int] = {}
    for block in _AGENT_TITLE.split(text)[1:]:
        # Later lines repeat some keys, such as the `Name` of each instruction set.
        pairs = (line.partition(":") for line in reversed(block.splitlines()))
        values = {key.strip(): value.strip() for key, _, value in pairs}
        agent: dict[str, object] = {name: values.get(key) or None for name, key in _TEXTS.items()}
        for name, key in _NUMBERS.items():
            digits = re.match("[0-9]{1,18}", values.get(key, ""))
            agent[name] = int(digits[0]) if digits else None
        agent["type_index"] = counts[agent["type"]] = counts.get(agent["type"], -1) + 1
        if agent["type"] != "GPU":
            agent["arch"] = None
        agents.append(agent)
    return pa.Table.from_pylist(agents, _SCHEMA)
