"""The planes of one file as a capture."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

import pyarrow as pa

from roclake.formats.reader import Capture, LocalFile, Rows
from roclake.formats.toolkit.arrow import hip
from roclake.formats.toolkit.arrow.spool import Lookup, Spool
from roclake.formats.toolkit.protobuf import Damaged, Message, binary, refusing_damage, repeated
from roclake.formats.xplane.device import agent_row, device_rows
from roclake.formats.xplane.executions import Executions
from roclake.formats.xplane.hlo import Modules
from roclake.formats.xplane.host import CALL, host_rows
from roclake.formats.xplane.planes import Plane, text_of
from roclake.schema.facts import Facts
from roclake.schema.tables.events import AGENTS
from roclake.support.errors import CaptureRefused

WHAT = "a JAX profile"

_MAX_PLANES = 4096
_MAX_MESSAGES = 8
_SPACE = {name: repeated(binary(n)) for n, name in enumerate(("errors", "warnings", "hosts"), 2)}
_GPU = re.compile(r"/device:GPU:([0-9]{1,9})")
_HOST, _MODULES, _ENVIRONMENT = "/host:CPU", "/host:metadata", "Task Environment"
# Before they are merged into the host's plane, the tracer's calls have one of their own.
_HOST_PLANES = (_HOST, "/host:ROCTRACER", "/host:CUPTI")
_PLAUSIBLE_NS = range(10**18, 5 * 10**18)


class Profile:
    def __init__(self, root: Message, file: LocalFile, spool: Spool) -> None:
        self._file, self._spool = file, spool
        self._planes = [Plane(plane) for plane in root.children(1, _MAX_PLANES)]
        self._by_name = {plane.name: plane for plane in self._planes}
        self._gpus = [(int(m[1]), p) for p in self._planes if (m := _GPU.fullmatch(p.name))]
        space = root.values(_SPACE)
        hosts = [text_of(host) for host in space.get("hosts", ())]
        self._check(hosts)
        environment = self._by_name.get(_ENVIRONMENT)
        start_ns = environment.stats().get("profile_start_time") if environment else None
        self._start_ns = start_ns if isinstance(start_ns, int) and start_ns in _PLAUSIBLE_NS else 0
        messages = dict.fromkeys([*space.get("errors", ()), *space.get("warnings", ())])
        warnings = [f"The profiler reported: {text_of(text)[:500]}" for text in messages]
        self.capture = Capture(self._facts(hosts), self._rows(), warnings=warnings[:_MAX_MESSAGES])

    def _check(self, hosts: list[str]) -> None:
        if not any(name.startswith(("/host:", "/device:")) for name in self._by_name):
            raise CaptureRefused(
                self._file.origin,
                "it is named like a JAX profile, but is a protobuf of another kind",
                "Ingest the .xplane.pb file that `jax.profiler.trace` wrote",
            )
        # Both are written after the GPUs' planes.
        if not hosts and _HOST not in self._by_name:
            raise Damaged("it is cut short, before the host's events and name")
        if not self._gpus:
            raise CaptureRefused(
                self._file.origin,
                "it has no GPU: it is a profile of a CPU or a TPU, or JAX could not trace the GPU",
                "Profile the job on a GPU, with a JAX build for the installed ROCm",
            )
        if len(dict(self._gpus)) < len(self._gpus):
            raise CaptureRefused(
                self._file.origin,
                "it lists a GPU twice, so it joins several profiles",
                "Ingest each host's own file",
            )

    def _facts(self, hosts: list[str]) -> Facts:
        facts = Facts(host=hosts[0] or None if hosts else None, details={"framework": "XLA"})
        if self._start_ns:
            facts.wall_clock = datetime.fromtimestamp(self._start_ns // 10**9, UTC)
        else:  # its times may count from zero
            with self._file.path.open("rb") as stream:
                facts.identity = hashlib.file_digest(stream, "sha256").hexdigest()
        return facts

    def _rows(self) -> Iterator[Rows]:
        with refusing_damage(self._file, WHAT):
            agents = [agent_row(gpu, plane.stats()) for gpu, plane in self._gpus]
            yield "agents", pa.Table.from_pylist(agents, AGENTS.file_schema)
            yield hip.none_found("dispatches")
            yield hip.none_found("memory_copies")
            calls = Lookup(self._spool, "correlation_id", CALL)
            for plane in self._planes:
                if plane.name in _HOST_PLANES:
                    yield from host_rows(plane, self._start_ns, calls, self.capture)
            modules = Modules(self._by_name.get(_MODULES), self.capture.warnings)
            executions, unread = Executions(modules, calls), Counter[str]()
            for gpu, plane in self._gpus:
                yield from device_rows(plane, gpu, self._start_ns, executions, unread)
            if unread:
                names = ", ".join(repr(name[:80]) for name, _ in unread.most_common(8))
                self.capture.warnings.append(
                    f"{unread.total()} GPU events are of unknown kinds, and are in the raw copy "
                    f"only: {names}."
                )
