"""The rows that records refer to: host, process, threads, devices, queues, code and events."""

import hashlib
from collections import defaultdict
from datetime import UTC

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from roclake.export.rocpd.agents import agent_row
from roclake.export.rocpd.lake_rows import LakeRows
from roclake.export.rocpd.output import Output, Row
from roclake.formats.rocpd import device, host
from roclake.formats.rocpd.tableset import NO_AGENT, Fields
from roclake.formats.toolkit.arrow.columns import constant, per_distinct, per_distinct_row, where
from roclake.formats.toolkit.sqlite.values import as_integer
from roclake.schema.facts import Facts
from roclake.schema.tables.table import INT

_SYMBOL = ("kernel_id", "kernel_name", "recorded_name", "mangled_name", *device.SYMBOL.values())
_UNKNOWN_CODE_OBJECT = 0


class References:
    def __init__(self, output: Output, facts: Facts, rows: LakeRows) -> None:
        self.output, self._facts, self._rows = output, facts, rows
        self._agents: dict[int, int] = {}
        self._absolute_indexes: set[int] = set()
        self._lanes: dict[str, set[int]] = defaultdict(set)
        self._code_objects: set[int] = set()
        self._loaded_kernels: dict[int | None, int] = {}
        self.first_gpu: int | None = None
        self._write_metadata()
        self._write_host()
        for kind in ("queue", "stream"):
            self._lane(kind, 0)
        agents = [agent for batch in rows.of("agents") for agent in batch.to_pylist()]
        for agent in sorted(agents, key=lambda agent: agent["node_id"] is None):
            self._write_agent(agent)
        for batch in rows.of("code_objects"):
            for code_object in batch.to_pylist():
                self._code_object(code_object["code_object_id"], code_object)
        for batch in rows.of("kernel_symbols"):
            for symbol in batch.to_pylist():
                self._write_symbol(symbol)

    def agents(self, numbers: pa.Array) -> pa.Array:
        """Never NULL: AMD's views hide a record that has no device."""
        ids = per_distinct(numbers, self.agent, INT)
        return ids.fill_null(self.agent(None)) if ids.null_count else ids

    def agent(self, number: int | None) -> int:
        number = NO_AGENT if number is None else number
        if number not in self._agents:
            if number == NO_AGENT:
                self.output.note("A device that was not recorded is the agent named unknown.")
            self._write_agent({"agent": number})
        return self._agents[number]

    def place(self, table: str, rows: pa.RecordBatch) -> Fields:
        """Where records happened, as row ids. AMD's views hide a record that has no thread."""
        nothing = pa.nulls(len(rows), INT)
        wanted = ("pid", "tid", "agent", "correlation_id")
        given = {name: rows[name] if name in rows.schema.names else nothing for name in wanted}
        if given["tid"].null_count:
            callers = self._rows.calling_threads(given["correlation_id"])
            given["tid"] = pc.coalesce(given["tid"], callers)
        if given["tid"].null_count:
            self.output.note("A thread that was not recorded is 0.")
        threads = {"pid": given["pid"], "tid": given["tid"].fill_null(0)}
        place = {
            "pid": per_distinct(given["pid"], self._process, INT).fill_null(self._process(None)),
            "tid": per_distinct_row(threads, self._thread, INT),
            "agent_id": per_distinct(given["agent"], self.agent, INT),
        }
        if table == "kernel_dispatch":
            place["agent_id"] = self.agents(given["agent"])
        elif table == "memory_allocate" and place["agent_id"].null_count:
            # rocprofv3 records no device for a free, but its converter fails on any other.
            unplaced = pc.and_(
                place["agent_id"].is_null(), where(rows["operation"], "ALLOC".__eq__)
            )
            if unplaced.true_count:
                place["agent_id"] = pc.if_else(unplaced, self.agent(None), place["agent_id"])
        for kind in ("queue", "stream"):
            if kind in rows.schema.names:
                for number in rows[kind].drop_null().unique().to_pylist():
                    self._lane(kind, number)
                place[f"{kind}_id"] = rows[kind]
        return place

    def events(
        self, rows: pa.RecordBatch, category: str | pa.Array, **columns: pa.Array
    ) -> pa.Array:
        """An event for each record, with its original id if it has one. Returns the ids."""
        names, count = rows.schema.names, len(rows)
        ids = rows["event_id"] if "event_id" in names else pa.nulls(count, INT)
        if ids.null_count:
            ids = pc.coalesce(ids, self.output.new_ids("event", count))
        stacks = rows["correlation_id"].fill_null(0) if "correlation_id" in names else 0
        categories = constant(category, count) if isinstance(category, str) else category
        event = {
            "id": ids,
            "category_id": self.output.categories(categories),
            "stack_id": stacks,
            # As in rocprofv3, work on a device names the call that launched it as its parent.
            "parent_stack_id": rows["parent_id"].fill_null(0) if "parent_id" in names else stacks,
            "correlation_id": rows["external_id"].fill_null(0) if "external_id" in names else 0,
        }
        self.output.insert("event", event | columns, "INSERT OR IGNORE")  # records may share one
        return ids

    def kernels(self, dispatches: pa.RecordBatch) -> pa.Array:
        return per_distinct_row({name: dispatches[name] for name in _SYMBOL}, self._kernel, INT)

    def _write_symbol(self, row: Row) -> None:
        symbol = {stored: row[ours] for stored, ours in device.KERNEL_SYMBOL.items()} | _extdata(
            row
        )
        symbol["code_object_id"] = self._code_object(row["code_object_id"], {})
        row_id = self.output.add("info_kernel_symbol", symbol, row["kernel_id"])
        self._loaded_kernels.setdefault(row["kernel_id"], row_id)

    def _kernel(self, row: Row) -> int:
        if row["kernel_id"] in self._loaded_kernels:
            return self._loaded_kernels[row["kernel_id"]]
        symbol = {stored: row[ours] for stored, ours in device.SYMBOL.items()}
        symbol["code_object_id"] = self._code_object(row["code_object_id"], {})
        symbol["kernel_name"] = row["mangled_name"]
        symbol["display_name"] = row["recorded_name"] or row["kernel_name"]
        return self.output.shared("info_kernel_symbol", symbol, row["kernel_id"])

    def _code_object(self, number: int | None, row: Row) -> int:
        number = _UNKNOWN_CODE_OBJECT if number is None else number
        if number not in self._code_objects:
            self._code_objects.add(number)
            agent = self.agent(row["agent"]) if row else None  # so AMD's view lists loaded ones
            self.output.add("info_code_object", row | _extdata(row) | {"agent_id": agent}, number)
        return number

    def _lane(self, kind: str, number: int) -> None:
        known = self._lanes[kind]
        if number not in known:
            name = f"{kind.title()} {len(known) - 1}" if number else f"Default {kind.title()}"
            self.output.add(f"info_{kind}", {"name": name}, number)
            known.add(number)

    def _process(self, pid: int | None) -> int:
        if pid in (None, self._facts.pid):
            return int(self.output.owner["pid"])
        return self.output.shared("info_process", {"pid": pid, "command": f"process {pid}"})

    def _thread(self, row: Row) -> int:
        thread = {"pid": self._process(row["pid"]), "tid": row["tid"]}
        return self.output.shared("info_thread", thread | {"ppid": self._number("parent_pid")})

    def _number(self, detail: str) -> int | None:
        return as_integer(self._facts.details.get(detail, "").encode())

    def _write_metadata(self) -> None:
        schema = self.output.schema
        tags = {"schema_version": schema.version, "uuid": schema.suffix, "guid": schema.guid}
        if "." in schema.version:
            parts = zip(("major", "minor", "patch"), schema.version.split("."), strict=True)
            tags |= {f"schema_version_{part}": number for part, number in parts}
        if moment := self._facts.wall_clock:
            tags["schema_creation_time"] = f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        for tag, value in tags.items():
            self.output.add("metadata", {"tag": tag, "value": value})

    def _write_host(self) -> None:
        facts, output = self._facts, self.output
        node: Row = {column: facts.details.get(key) for column, key in host.NODE_DETAILS.items()}
        digest = hashlib.sha256((facts.host or "").encode()).hexdigest()
        node["machine_id"] = node["machine_id"] or digest[:32]
        node["hash"] = self._number("machine_hash") or int(digest[:15], 16)
        node |= {"hostname": facts.host, "release": facts.os_kernel}
        output.owner["nid"] = output.add("info_node", node, node["hash"] % (2**32 - 1))
        process: Row = {column: self._number(key) for column, key in host.PROCESS_DETAILS.items()}
        process |= {"init": process["start"], "fini": process["end"]}
        # AMD's converter names the process after the first word, which must exist.
        command = (facts.command or "").strip() and facts.command
        process["command"] = command or facts.labels.get("workload", "unknown")
        process |= {"pid": facts.pid or 0, "environment": _json(facts.environment)}
        process["extdata"] = _json(
            {
                "output_path": facts.output_path,
                host.EXPORTED_FROM: facts.exported_from,
                host.LABELS: facts.labels or None,
                host.UNRECORDED: None if command else ["command"],
            }
        )
        output.owner["pid"] = output.add("info_process", process)
        if facts.time_unit != "ns":
            output.note(f"Times are in {facts.time_unit}, which rocpd's tools take for ns.")

    def _write_agent(self, agent: Row) -> None:
        taken, index = self._absolute_indexes, agent.get("node_id")
        if index is None:
            index = agent["agent"]
            if index is None or index < 0 or index in taken:
                index = max(taken, default=-1) + 1
        taken.add(index)
        number = NO_AGENT if agent["agent"] is None else agent["agent"]
        row = agent_row(agent | {"agent": number}, index)
        self._agents[number] = self.output.add("info_agent", row, index)
        if self.first_gpu is None and agent.get("type") == "GPU":
            self.first_gpu = self._agents[number]


def _extdata(row: Row) -> Row:
    """The loader record, if it is valid JSON. The rocpd views would fail on other text."""
    try:
        orjson.loads(record := row.get("loader_record") or "")
    except orjson.JSONDecodeError:
        return {}
    return {"extdata": record}


def _json(values: Row) -> str:
    return orjson.dumps({key: value for key, value in values.items() if value is not None}).decode()
