"""The paths in an archive. They are plain ASCII, which every BagIt tool reads the same way."""

import re

from roclake.schema.manifest import Manifest, StoredFile

VERSION_FIELD = "Roclake-Format-Version"
NOTE = "data/README.txt"
MANIFESTS = "data/manifests/"
DECISIONS = "data/triage/"
SETTINGS = "data/settings.json"
PLAIN_NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


def manifest_path(manifest: Manifest) -> str:
    return f"{MANIFESTS}{manifest.capture_id}.{manifest.revision}.json"


def payload_path(file: StoredFile) -> str:
    return f"data/{file.path}"


def archived_table(view: str, capture_id: str, file: StoredFile) -> StoredFile:
    return moved(file, f"tables/{view}/capture_id={capture_id}/{file.sha256[:8]}.parquet")


def archived_raw(file: StoredFile) -> StoredFile:
    return moved(file, f"raw/{file.sha256[:32]}{raw_ending(file)}")


def raw_ending(file: StoredFile) -> str:
    return ".tar.zst" if file.path.endswith(".tar.zst") else ".zst"


def moved(file: StoredFile, path: str) -> StoredFile:
    return StoredFile(path=path, size=file.size, sha256=file.sha256)
