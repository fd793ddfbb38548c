"""Gathers captures into an archive, within the caps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files

from roclake.analysis.fleet.triage import captures_of
from roclake.archive import layout
from roclake.archive.bag import tags
from roclake.archive.bag.tags import ArchiveRefused, BagMember
from roclake.archive.bag.writing import write_bag
from roclake.lake.checksums import checked_chunks
from roclake.lake.layout import OWN_NAMES
from roclake.lake.records import Records
from roclake.lake.stored_settings import VALUES, StoredSettings
from roclake.schema.manifest import FORMAT_VERSION, Manifest, StoredFile
from roclake.settings import Settings
from roclake.settings.caps import GIB, MIB
from roclake.storage.locations import is_within
from roclake.storage.store import Store
from roclake.support.errors import UsageError


@dataclass(frozen=True)
class Created:
    archive: str
    captures: int
    files: int
    bytes: int
    raw_copies: int
    decisions: int
    summaries_only: dict[str, str]
    """Captures whose events are in an earlier archive, and its location."""


@dataclass(frozen=True)
class _Load:
    """The totals of a set of members, to compare with the caps."""

    files: int = len(tags.TAGS)
    payload_bytes: int = 0
    listing_bytes: int = 0
    manifest_bytes: int = 0

    @property
    def bytes(self) -> int:
        described = tags.description_bytes(_info(), self.payload_bytes, self.files - len(tags.TAGS))
        return self.payload_bytes + self.listing_bytes + described

    def plus(self, members: Iterable[BagMember]) -> "_Load":
        load = self
        for member in members:
            line = len(tags.checksum_line(member.path, member.sha256))
            is_read_whole = member.path.startswith((layout.MANIFESTS, layout.DECISIONS))
            load = _Load(
                load.files + 1,
                load.payload_bytes + member.size,
                load.listing_bytes + line,
                max(load.manifest_bytes, member.size if is_read_whole else 0),
            )
        return load


class Packer:
    """Turns a lake's captures into the members of bags."""

    def __init__(self, store: Store, settings: Settings, *, with_raw: bool = True) -> None:
        self._store, self._settings, self._with_raw = store, settings, with_raw
        note = (files("roclake.archive") / "note.txt").read_bytes()
        self._common = [BagMember.of(layout.NOTE, note)]
        if stored := StoredSettings(store).values:
            self._common.append(BagMember.of(layout.SETTINGS, VALUES.dump_json(stored)))
        self._decisions: dict[str, list[BagMember]] = defaultdict(list)
        records = Records(store, "triage")
        for name in filter(layout.PLAIN_NAME.fullmatch, records.names()):
            member = BagMember.of(layout.DECISIONS + name, store.read(records.key(name)))
            for capture_id in captures_of(records.read(name)) or [""]:
                self._decisions[capture_id].append(member)

    def write(self, location: str, manifests: list[Manifest]) -> Created:
        require_outside(self._store.root, location)
        payload = self._start()
        for manifest in manifests:
            payload |= self._members(manifest)
        if excess := self._excess(_Load().plus(payload.values())):
            raise ArchiveRefused(location, excess[0], self._how_to_split(manifests, excess[1]))
        # With the small files together, a reader on slow storage gets them in a few requests.
        ordered = sorted(payload.values(), key=lambda m: m.path.endswith((".parquet", ".zst")))
        members = tags.with_tags(ordered, _info())
        write_bag(location, members, self._settings)
        return Created(
            location,
            len(manifests),
            len(members),
            sum(member.size for member in members),
            sum(member.private for member in members),
            sum(path.startswith(layout.DECISIONS) for path in payload),
            {m.capture_id: m.archived_to for m in manifests if m.archived_to},
        )

    def split(self, manifests: Iterable[Manifest]) -> Iterator[list[Manifest]]:
        """Split into batches that each fit one archive. An oversized capture gets its own."""
        batch: list[Manifest] = []
        taken, load = set(self._start()), _Load().plus(self._start().values())
        for manifest in manifests:
            members = self._members(manifest)
            if batch and self._excess(load.plus(members[p] for p in members.keys() - taken)):
                yield batch
                batch, taken, load = [], set(self._start()), _Load().plus(self._start().values())
            batch.append(manifest)
            load = load.plus(members[path] for path in members.keys() - taken)
            taken |= members.keys()
        if batch:
            yield batch

    def _start(self) -> dict[str, BagMember]:
        """The members of every archive: the README, settings, and decisions on no capture."""
        return {member.path: member for member in (*self._common, *self._decisions[""])}

    def _members(self, manifest: Manifest) -> dict[str, BagMember]:
        members = list(self._decisions.get(manifest.capture_id, ()))

        def add(stored: StoredFile, archived: StoredFile, private: bool = False) -> StoredFile:
            content = partial(checked_chunks, self._store, stored)
            path = layout.payload_path(archived)
            members.append(BagMember(path, stored.size, stored.sha256, content, private))
            return archived

        tables = {
            view: add(file, layout.archived_table(view, manifest.capture_id, file))
            for view, file in manifest.tables.items()
        }
        sources = []
        for copy in manifest.sources:
            keep = copy.raw if self._with_raw else None
            raw = add(keep, layout.archived_raw(keep), private=True) if keep else None
            sources.append(copy.model_copy(update={"raw": raw}))
        archived = manifest.model_copy(update={"tables": tables, "sources": tuple(sources)})
        members.append(
            BagMember.of(layout.manifest_path(manifest), archived.model_dump_json().encode())
        )
        return {member.path: member for member in members}

    def _excess(self, load: _Load) -> tuple[str, str] | None:
        """What is over a cap, and the cap's name."""
        caps = self._settings.archive
        manifest_bytes = max(load.manifest_bytes, load.listing_bytes)
        if load.files > caps.max_files:
            return f"{load.files} files are over the limit of {caps.max_files}", "max_files"
        if load.bytes > caps.max_gib * GIB:
            return f"{load.bytes} bytes are over the limit of {caps.max_gib:g} GiB", "max_gib"
        if manifest_bytes > caps.max_manifest_mib * MIB:
            limit = f"the limit of {caps.max_manifest_mib:g} MiB"
            return f"a manifest of {manifest_bytes} bytes is over {limit}", "max_manifest_mib"
        return None

    def _how_to_split(self, manifests: list[Manifest], cap: str) -> str:
        otherwise = f"raise archive.{cap} in the settings, for its readers too"
        if len(manifests) == 1:
            return f"One capture cannot be split, so try --no-raw, or {otherwise}"
        batches = list(self.split(sorted(manifests, key=lambda m: m.labels.captured_at)))
        cut = batches[min(1, len(batches) - 1)][0].labels.values()["captured_at"]
        return (
            f"Split it into {len(batches)} archives or more with --workload, --run, --since and "
            f"--before (the first is full at --before {cut}), or {otherwise}"
        )


def _info() -> dict[str, object]:
    return {
        "Bag-Software-Agent": "roclake",
        "Bagging-Date": f"{datetime.now(UTC):%Y-%m-%d}",
        "External-Description": "ROCm profiler captures; see data/README.txt",
        layout.VERSION_FIELD: FORMAT_VERSION,
    }


def require_outside(lake: str, location: str) -> None:
    if location == lake or any(is_within(location, f"{lake}/{own}") for own in OWN_NAMES):
        raise UsageError(location, "it is among the lake's own files", "Choose another path")
