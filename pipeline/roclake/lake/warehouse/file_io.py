"""Lets PyIceberg use the lake's storage, with its credentials, retries and durable writes."""

import io
from typing import cast

from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile, OutputStream

from roclake.storage.store import Store


class LakeFileIO(FileIO):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store

    def new_input(self, location: str) -> InputFile:
        return _File(self._store, location)

    def new_output(self, location: str) -> OutputFile:
        return _File(self._store, location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        raise PermissionError("only `roclake vacuum` deletes files of the warehouse")


class _File(InputFile, OutputFile):
    def __init__(self, store: Store, location: str) -> None:
        InputFile.__init__(self, location)
        self._store, self._key = store, location.removeprefix(f"{store.root}/")
        self._size: int | None = None

    def __len__(self) -> int:
        if self._size is None:
            self.open().close()
        return cast(int, self._size)

    def exists(self) -> bool:
        return self._store.stat(self._key) is not None

    def open(self, seekable: bool = True) -> InputStream:
        stream = self._store.open(self._key)
        self._size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        return cast(InputStream, stream)

    def to_input_file(self) -> InputFile:
        return self

    def create(self, overwrite: bool = False) -> OutputStream:
        return cast(OutputStream, _Upload(self))

    def save(self, data: bytes) -> None:
        self._store.replace(self._key, data)
        self._size = len(data)


class _Upload:
    """Saves what was written when it is closed."""

    def __init__(self, file: _File) -> None:
        self._file, self._data = file, bytearray()

    def write(self, data: bytes) -> int:
        self._data += data
        return len(data)

    def close(self) -> None:
        self._file.save(bytes(self._data))
