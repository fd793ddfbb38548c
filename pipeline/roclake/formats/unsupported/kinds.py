"""The kinds of file that roclake cannot read: how to detect each, and what to advise."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from roclake.formats import capture_names
from roclake.formats.containers import bundles
from roclake.formats.probe import HEAD_BYTES, Probe
from roclake.formats.rocprof.dispatch_table import V1_SIGNATURES, V2_SIGNATURES
from roclake.formats.rocprofv3.csv_layouts import EVENT_LAYOUTS
from roclake.formats.toolkit.csv import find_header
from roclake.formats.toolkit.csv.header import MAX_LINES_ABOVE
from roclake.support.errors import COPY_AGAIN

_USE_ROCPROFV3 = "Profile with `rocprofv3 --output-format rocpd` (or csv, or json)"
_ADD_A_FORM = (
    "Ingest the .db, .json or .csv files of the same run; rocprofv3 writes several formats at "
    "once with `--output-format rocpd otf2`"
)
_CAPTURE_STEM = r"(kernel_trace|api_trace|counter_collection|copy_trace|pmc_perf)"
_RECORDS_NAME = rf"^({capture_names.RECORDS})\.csv$"
_SHARED_NAME = rf"^({capture_names.SHARED})\.(csv|json|db)$"
_CAPTURE_NAME = (
    rf"{_RECORDS_NAME}|{_SHARED_NAME}"
    rf"|({_CAPTURE_STEM}\.csv|results\.(db|json)|\.(rpd|rgp|att|pftrace|xplane\.pb))$"
)
_WORKBOOK_NAME = (
    rf"({_CAPTURE_STEM}|^({capture_names.RECORDS}|{capture_names.SHARED}))"
    r"(\.csv)?\.(xls[xmb]?|ods|numbers)$"
)
_COMPANION_NAME = rf"^{capture_names.COMPANIONS}\.csv$"
_PACKED_NAME = r"\.(zip|tar|tgz)$"
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_EMPTY_ZIP, _EMPTY_TARS = b"PK\5\6", (bytes(1024), bytes(10240))
_TABLES = (*V1_SIGNATURES, *V2_SIGNATURES, *(layout.signature for layout in EVENT_LAYOUTS))
_JSON_ON_A_LATER_LINE = re.compile(
    r'\n\{\s*"(rocprofiler-sdk-tool|traceEvents|schemaVersion"\s*:\s*\d+\s*,\s*"deviceProperties)"'
)
_SECTOR_BYTES = 512
_PACKETS_TO_BE_SURE = 4
_LOSES_LABELS = "whose captures would lose their labels and dates if they were ingested"
_SMALLEST_PAGE_BYTES = 512


@dataclass(frozen=True)
class Unsupported:
    what: str
    remedy: str
    test: Callable[[Probe], object]
    trouble: str = "which roclake cannot read"


def _named(pattern: str) -> Callable[[Probe], object]:
    search = re.compile(pattern, re.IGNORECASE).search
    return lambda probe: search(capture_names.without_copy_mark(probe.name))


def _is_perfetto(probe: Probe) -> bool:
    name = probe.name.lower()
    if name.endswith((".perfetto-trace", ".perfetto")):
        return True
    # Many other formats are protobuf streams too, so the name must also fit.
    return ("." not in name or name.endswith(".proto")) and _has_packets(probe.head)


def _has_packets(data: bytes) -> bool:
    at, first_bytes = 0, set()
    for _ in range(_PACKETS_TO_BE_SURE):
        packet = re.compile(rb"\n([\x80-\xff]{0,3}[\x00-\x7f])").match(data, at)
        if packet is None:
            return False
        first_bytes.add(data[packet.end() : packet.end() + 1])
        at = packet.end() + sum((byte & 0x7F) << 7 * n for n, byte in enumerate(packet[1]))
    is_tokenizer = first_bytes == {b"\n"}  # SentencePiece: each message starts with its piece
    return not is_tokenizer and re.search(rb"[\x00-\x08]", data) is not None


def _is_nvidia(probe: Probe) -> bool:
    tables = ("CUPTI_ACTIVITY_KIND", "TARGET_INFO_GPU", "ENUM_CUDA_")
    named = probe.name.lower().endswith((".nsys-rep", ".qdrep", ".qdstrm", ".ncu-rep", ".nvvp"))
    return named or any(table.startswith(tables) for table in probe.sqlite_tables)


def _is_cut_sqlite(probe: Probe) -> bool:
    """A database truncated before its schema, so that its format is unknown."""
    head = probe.head
    declared = int.from_bytes(head[16:18]) * int.from_bytes(head[28:32])
    return probe.is_sqlite and len(head) < min(HEAD_BYTES, max(declared, _SMALLEST_PAGE_BYTES))


def _is_zeros(probe: Probe) -> bool:
    """After a crash, a file can have its full size but contain only zeros."""
    is_capture_name = _named(f"{_CAPTURE_NAME}|{_COMPANION_NAME}")
    is_named = is_capture_name(probe) or _is_only_named_as_packed(probe)
    return bool(is_named and probe.head and not any(probe.head[:_SECTOR_BYTES]))


def _has_buried_header(probe: Probe) -> bool:
    if not probe.name.lower().endswith((".csv", ".tsv")):
        return False
    header = find_header(probe.text, *_TABLES, lines_above=len(probe.text))
    return header is not None and header.line > MAX_LINES_ABOVE + 1


def _has_buried_json(probe: Probe) -> bool:
    name = capture_names.without_copy_mark(probe.name).lower()
    if not name.endswith(".json") or name.endswith("config.json"):
        return False
    return bool(_JSON_ON_A_LATER_LINE.search(probe.text))


def _is_only_named_as_packed(probe: Probe) -> bool:
    if not _named(_PACKED_NAME)(probe) or bundles.recognize_bundle(probe) or probe.damage:
        return False
    has_no_members = probe.head.startswith(_EMPTY_ZIP) or probe.head in _EMPTY_TARS
    # PyTorch's examples name a checkpoint `.tar`.
    return not (has_no_members or _PICKLE.match(probe.head))


def _is_only_named(probe: Probe) -> bool:
    """Other programs write `results.csv` and `42_results.json` too, but not empty or malformed."""
    if _named(rf"{_RECORDS_NAME}|\.(pftrace|xplane\.pb)$")(probe):
        return True
    if _named(r"\.att$")(probe):  # which is also the ending of finite-state machines, as text
        return not probe.head or b"\0" in probe.head
    if _named(r"^\d+_results\.json$")(probe):
        return not probe.text.lstrip().startswith(("{", "["))
    return bool(_named(_SHARED_NAME)(probe)) and not probe.text.strip()


# The first match is reported.
KINDS = {
    "pointer": Unsupported(
        "a Git LFS pointer to a capture, not the capture",
        "Run `git lfs pull`, then ingest again",
        lambda p: _named(_CAPTURE_NAME)(p) and p.head.startswith(b"version https://git-lfs"),
    ),
    "archive": Unsupported(
        "part of a roclake archive",
        "Load the archive with `roclake archive restore`",
        lambda p: p.name == "bag-info.txt" and "Roclake-Format-Version:" in p.text,
        trouble=_LOSES_LABELS,
    ),
    # Only a packed lake gets here: the listing of a folder leaves a lake's files out.
    "lake": Unsupported(
        "part of a packed lake",
        "Unpack it, and name it with --lake",
        lambda p: p.name == "lake.json" and '"format_version"' in p.text,
        trouble=_LOSES_LABELS,
    ),
    "export": Unsupported(
        "a timeline that `roclake export` wrote",
        "Export the capture as rocpd3 or raw, or use `roclake archive create`",
        lambda p: (
            p.text.startswith('{"displayTimeUnit":"ns","otherData":{') and '"time_unit":' in p.text
        ),
        trouble="which is only for trace viewers",
    ),
    "perfetto": Unsupported(
        "a Perfetto trace that rocprofv3 did not write", _USE_ROCPROFV3, _is_perfetto
    ),
    "otf2": Unsupported(
        "an OTF2 archive",
        _ADD_A_FORM,
        lambda p: p.name.lower().endswith(".otf2") or p.head[2:7] == b"OTF2\0",
    ),
    "nvidia": Unsupported(
        "a report of an NVIDIA profiler",
        "Move it out of the source folder, or profile the job on an AMD GPU",
        _is_nvidia,
    ),
    "ctf": Unsupported("a CTF trace", _USE_ROCPROFV3, lambda p: p.head.startswith(b"/* CTF 1.")),
    "jax-json": Unsupported(
        "JAX's timeline for trace viewers",
        "Put the .xplane.pb file of the same name beside it, or ingest that instead",
        lambda p: '"highres-ticks"' in p.text[:200] and re.search(r'"/(host|device):', p.text),
        trouble="which may lack events",
    ),
    "hatchet": Unsupported("a Proton call tree", _USE_ROCPROFV3, _named(r"\.hatchet$")),
    "chrome": Unsupported(
        "a Chrome trace that the PyTorch profiler did not write",
        "Ingest the profiler's output that it was made from",
        lambda p: p.text.lstrip().startswith("{") and re.search(r'"traceEvents"\s*:\s*\[', p.text),
    ),
    "roctracer-text": Unsupported(
        "rocprof's or rocprofv2's unprocessed text output",
        "Ingest the .csv or .db files that the profiler writes at the end of a run",
        lambda p: (
            _named(r"(hip_api|hsa_api|hcc_ops|async_copy|roctx)_trace\.txt$")(p)
            or re.match(r"(?i)\s*(dispatch\[\d+\], gpu[-_]id|Dispatch_ID\(\d+\), GPU_ID)\(", p.text)
        ),
    ),
    "v2-pc-samples": Unsupported(
        "rocprofv2's table of PC samples",
        "Sample with `rocprofv3 --pc-sampling-beta-enabled`",
        lambda p: find_header(p.text, ("Dispatch_ID", "PC_Sample", "Shader_Engines")),
    ),
    "spreadsheet": Unsupported(
        "a capture saved as a workbook",
        "Ingest the profiler's own CSV file",
        _named(_WORKBOOK_NAME),
        trouble="whose numbers keep only 15 digits",
    ),
    "packed": Unsupported(
        "a 7z, RAR or LZ4 archive",
        "Unpack it, or pack it again as .zip, .tar, .gz or .zst",
        lambda p: p.head.startswith((b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\x04\x22\x4d\x18")),
    ),
    "zeros": Unsupported(
        "named like a capture but starts with zero bytes",
        COPY_AGAIN,
        _is_zeros,
        trouble="as files do that were being written when their node crashed",
    ),
    "not-sqlite": Unsupported(
        "named like a profiler's database but empty, or without SQLite's header",
        COPY_AGAIN,
        lambda p: _named(r"(\.rpd|_results\.db)$")(p) and not p.is_sqlite,
    ),
    "cut-sqlite": Unsupported("a database that is cut short", COPY_AGAIN, _is_cut_sqlite),
    "buried-header": Unsupported(
        f"a profiler's table under more than {MAX_LINES_ABOVE} lines of other text",
        "Delete the lines above its header",
        _has_buried_header,
    ),
    "buried-json": Unsupported(
        "a profiler's JSON under lines of other text",
        "Delete the lines above its first `{`",
        _has_buried_json,
    ),
    "not-packed": Unsupported(
        "named like a zip or tar",
        COPY_AGAIN,
        _is_only_named_as_packed,
        trouble="but is empty or does not start like one",
    ),
    "only-named": Unsupported(
        "named like a profiler's output",
        "Copy the profiler's own file again, or rename this one if it is something else",
        _is_only_named,
        trouble="but is empty or does not start like it",
    ),
}
