"""How rocprofv3 names the files of a thread trace."""

import posixpath
import re
from dataclasses import dataclass

from roclake.formats.rocprofv3.file_names import host_from_folder, pid_from_prefix

RAW_FORMAT, DECODED_FORMAT = "att", "att-decoded"
INDEX = "filenames.json"
CODE = "code.json"
MANIFEST_ENDING = ".rocprof-att"

WAVE_FILE = re.compile(r"se\d+_sm\d+_sl\d+_wv\d+\.json")
SNAPSHOT_FILE = re.compile(r"source_\d+_.+", re.IGNORECASE)
STATS_FILE = re.compile(r"stats_ui_output_.*\.csv")
DECODED_FOLDER = re.compile(r"ui_output_agent_([0-9]+)_dispatch_([0-9]+)", re.IGNORECASE)

# A prefix may hold underscores and digits, so the greedy group makes these parse from the right.
_RAW_FILE = re.compile(
    r"(?:(.*)_)?shader_engine_([0-9]{1,9})_([0-9]{1,19})(?:\.att)?(?:\.bin|\.dat)?", re.IGNORECASE
)
_PROCESS_AND_AGENT = re.compile(r"(?:(.*)_)?([0-9]+)")
_CODE_OBJECT = re.compile(
    r"(.*?)_?(?:(gfx[0-9a-f]+)[^_]*_)?code_object_id_([0-9]{1,20})\.(?:out|co|hsaco)", re.IGNORECASE
)


@dataclass(frozen=True)
class RawName:
    """`<prefix>_<agent>_shader_engine_<engine>_<dispatch>.att`"""

    prefix: str
    agent: str | None
    engine: int
    dispatch: int

    @property
    def decoded_folder(self) -> str:
        return f"ui_output_agent_{self.agent}_dispatch_{self.dispatch}"

    @property
    def pid(self) -> int | None:
        """The prefix is the pid unless the user gave `-o`."""
        return int(self.prefix) if re.fullmatch(r"[0-9]{1,7}", self.prefix) else None

    def host_in(self, folder: str) -> str | None:
        """By default the prefix is `<host>/<pid>`."""
        return host_from_folder(folder, self.prefix, pid_from_prefix(self.prefix, threads=()))


@dataclass(frozen=True)
class CodeObjectName:
    """`<prefix>_<arch>_code_object_id_<id>.out`"""

    prefix: str
    arch: str | None
    id: int


def raw_name(name: str) -> RawName | None:
    match = _RAW_FILE.fullmatch(name)
    if not match:
        return None
    prefix, agent = match[1] or "", None
    if process := _PROCESS_AND_AGENT.fullmatch(prefix):
        prefix, agent = process[1] or "", process[2]
    return RawName(prefix, agent, int(match[2]), int(match[3]))


def code_object_name(name: str) -> CodeObjectName | None:
    match = _CODE_OBJECT.fullmatch(name)
    if not match or int(match[3]) >= 2**64:
        return None
    return CodeObjectName(match[1], match[2], int(match[3]))


def decoded_folders(raw_folder: str, name: RawName) -> list[str]:
    """Where rocprofv3 may have decoded a raw file: beside it, or above its `<host>/` folder."""
    parents = dict.fromkeys((raw_folder, posixpath.dirname(raw_folder)))
    return [posixpath.join(parent, name.decoded_folder) for parent in parents]
