"""Operations on thread traces: their hotspots, and manifests for raw files."""

import os
from dataclasses import dataclass
from pathlib import Path

from roclake.analysis.traces import comparison, hotspots
from roclake.analysis.traces.comparison import TraceComparison
from roclake.analysis.traces.hotspots import Hotspots, Measure
from roclake.api.catalog import connect, find_capture
from roclake.api.outputs import must_replace, path_of
from roclake.formats.listing import Entry
from roclake.formats.reader import Group
from roclake.formats.trace import names
from roclake.formats.trace.raw import manifest
from roclake.formats.trace.raw.grouping import by_name
from roclake.ingest.discover.walk import Walker
from roclake.settings import Settings
from roclake.support.atomic_files import staged
from roclake.support.errors import UsageError

_MAX_CHOICES = 8


@dataclass(frozen=True)
class WrittenManifest:
    path: Path
    traces: int
    code_objects: int
    leaves_its_folder: bool


def trace_hotspots(
    settings: Settings, capture: str, *, top: int = 15, by: Measure = "cycles"
) -> Hotspots:
    with connect(settings) as connection:
        return hotspots.hotspots(connection, find_capture(connection, capture), top=top, by=by)


def compare_traces(
    settings: Settings, capture: str, other: str, *, top: int = 15, by: Measure = "cycles"
) -> TraceComparison:
    with connect(settings) as connection:
        ours, theirs = (find_capture(connection, prefix) for prefix in (capture, other))
        return comparison.compare_traces(connection, ours, theirs, top=top, by=by)


def write_manifest(
    settings: Settings, folder: Path, out: str, dispatch: str | None = None, *, force: bool = False
) -> WrittenManifest:
    """List one dispatch's raw files, by paths relative to `out` so that they can move together."""
    target = path_of(settings, out, is_folder=False)
    group = _one_dispatch(settings, folder, dispatch)
    files = {os.path.relpath(entry.path, target.parent): entry for entry in group.files}
    if any(target.exists() and target.samefile(entry.path) for entry in group.files):
        raise UsageError(out, "it is one of the trace's own files", "Choose another name")
    replace = must_replace(target, force=force)
    listed = _manifest_of(files)

    def find(path: str) -> manifest.ResolvedFile[str]:
        return manifest.ResolvedFile(path, files[path].size, os.path.realpath(files[path].path))

    manifest.check(str(folder), listed, settings.caps, find)
    text = listed.model_dump_json(indent=2).encode() + b"\n"
    manifest.require_size(out, len(text), settings.traces.max_manifest_mib)
    with staged(target, replace=replace) as new:
        new.write_bytes(text)
    outside = any(path.startswith(os.pardir + os.sep) for path in files)
    return WrittenManifest(target, len(listed.traces), len(listed.codeObjects), outside)


def _one_dispatch(settings: Settings, folder: Path, wanted: str | None) -> Group:
    if not folder.is_dir():
        raise UsageError(str(folder), "there is no such folder", "Check the path")
    root = str(folder.resolve())
    entries = sorted(Walker([root], settings).files(root), key=lambda entry: entry.path)
    # The profiler leaves an empty file for a shader engine or a code object that it could not read.
    filled = [entry for entry in entries if entry.size]
    groups = list(by_name((entry for entry in filled if names.raw_name(entry.name)), filled))
    if not groups:
        cause = "it has no file named like <prefix>_shader_engine_<engine>_<dispatch>.att"
        raise UsageError(str(folder), cause, "Name the output folder of `rocprofv3 --att`")
    labelled = [(_label_of(group), group) for group in groups]
    chosen = [g for label, g in labelled if wanted in (None, label, label.rpartition("_")[2])]
    if len(chosen) != 1:
        choices = ", ".join(label for label, _ in labelled[:_MAX_CHOICES])
        raise UsageError(
            str(folder),
            f"a manifest lists one dispatch, and {len(chosen)} here fit",
            f"Name a smaller folder, or choose with --dispatch from: {choices}",
        )
    return chosen[0]


def _label_of(group: Group) -> str:
    name = names.raw_name(group.files[0].name)
    assert name
    return "_".join(filter(None, (name.prefix, name.agent, str(name.dispatch))))


def _manifest_of(files: dict[str, Entry]) -> manifest.AttManifest:
    traces, code_objects, run = {}, {}, 0
    for path, entry in files.items():
        if raw := names.raw_name(entry.name):
            traces[raw.engine] = manifest.TraceEntry(path=path, shaderEngine=raw.engine)
            run = raw.dispatch % 2**32
        elif loaded := names.code_object_name(entry.name):
            code_objects[loaded.id] = manifest.CodeObjectEntry(path=path, id=str(loaded.id))
    return manifest.AttManifest(
        version=1,
        run=run,
        traces=[traces[engine] for engine in sorted(traces)],
        codeObjects=[code_objects[number] for number in sorted(code_objects)],
    )
