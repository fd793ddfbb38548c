"""The S3 filesystem: s3fs with conditional writes, one layer of retries, and only OSError."""

import base64
import errno
import hashlib
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from io import BytesIO
from typing import IO, Any, TypeVar

from aiohttp import ClientError as TransportError
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    NoCredentialsError,
    PartialCredentialsError,
)
from fsspec.asyn import mirror_sync_methods, sync, sync_wrapper
from fsspec.spec import AbstractBufferedFile
from pydantic import SecretStr
from s3fs import S3FileSystem

from roclake.settings.s3 import S3Settings

T = TypeVar("T")

_PART_BYTES = 32 * 2**20
_MAX_PARTS = 10_000
_READ_AHEAD_BYTES = 2**20
_CONNECT_SECONDS = 10
_CONNECTIONS = 32
# The methods of s3fs that roclake calls, directly or through a file opened for writing.
_S3FS_METHODS = (
    *("call_s3", "connect", "exists", "find", "glob", "info"),
    *("isdir", "isfile", "ls", "modified", "touch"),
)


class _Interrupted(ConnectionError):
    """The response body was cut short. botocore does not retry after the headers."""


class _Conflict(OSError):
    """A 409: another request on the key overlapped this write. It does not mean the key exists."""


class S3(S3FileSystem):
    """Raises only OSError, since readers blame any other exception on the capture."""

    cachable = False

    def __init__(self, settings: S3Settings) -> None:
        client = {"region_name": settings.region, "verify": settings.ca_bundle}
        style = settings.addressing_style
        super().__init__(
            endpoint_url=settings.endpoint_url,
            key=_revealed(settings.access_key_id),
            secret=_revealed(settings.secret_access_key),
            token=_revealed(settings.session_token),
            client_kwargs={name: value for name, value in client.items() if value},
            config_kwargs={
                "retries": {"mode": "standard", "total_max_attempts": settings.attempts},
                "connect_timeout": min(_CONNECT_SECONDS, settings.timeout_seconds),
                "read_timeout": settings.timeout_seconds,
                "max_pool_connections": _CONNECTIONS,
                # Several stores reject the newer checksums, and manifests hold their own.
                "request_checksum_calculation": "when_required",
                "response_checksum_validation": "when_required",
                "s3": {"addressing_style": style} if style else None,
            },
            use_listings_cache=False,
            **({"profile": settings.profile} if settings.profile else {}),
        )
        self._settings = settings
        # botocore retries. s3fs would repeat its whole round of retries five times.
        self.retries = 1
        mirror_sync_methods(self)  # fsspec would add the blocking methods only after __init__
        for name in _S3FS_METHODS:
            setattr(self, name, _only_os_errors()(getattr(self, name)))

    async def _call_s3(self, method: str, *defaults: Any, **parameters: Any) -> Any:
        # A bucket with Object Lock refuses an upload without a checksum. Every store takes MD5.
        if method in ("put_object", "upload_part"):
            digest = hashlib.md5(parameters.get("Body", b""), usedforsecurity=False).digest()
            parameters["ContentMD5"] = base64.b64encode(digest).decode()
        return await super()._call_s3(method, *defaults, **parameters)

    call_s3 = sync_wrapper(_call_s3)

    def portable_settings(self, *, credentials: bool) -> S3Settings:
        """Settings with which a worker reaches the same store, whatever its environment.

        Temporary credentials are refreshed before they expire, so call this again for each task.
        """
        client = self.connect()
        names = ("access_key_id", "secret_access_key", "session_token")
        secrets: list[str | None] = [None] * 3
        if credentials and self.key:
            secrets = [self.key, self.secret, self.token]
        elif credentials:
            with _only_os_errors():
                if found := sync(self.loop, self.session.get_credentials):
                    frozen = sync(self.loop, found.get_frozen_credentials)
                    secrets = [frozen.access_key, frozen.secret_key, frozen.token]
        endpoint = client.meta.endpoint_url
        # Leave Amazon's default endpoint unset, so that a worker can follow a bucket's region.
        is_amazons = endpoint.startswith("https://s3.") and endpoint.endswith(".amazonaws.com")
        style = (client.meta.config.s3 or {}).get("addressing_style")
        return self._settings.model_copy(
            update={
                "endpoint_url": self._settings.endpoint_url if is_amazons else endpoint,
                "region": self._settings.region or client.meta.region_name,
                "profile": None,
                "ca_bundle": self._settings.ca_bundle or os.environ.get("AWS_CA_BUNDLE"),
                "addressing_style": style,
                **{n: SecretStr(s) if s else None for n, s in zip(names, secrets, strict=True)},
            }
        )

    def request(self, method: str, url: str, **parameters: Any) -> Any:
        """Call a method of botocore's S3 client on one object."""
        bucket, key, _ = self.split_path(url)
        return self.call_s3(method, Bucket=bucket, Key=key, **parameters)

    def objects(self, url: str) -> Iterator[dict[str, Any]]:
        """Every object under a folder, with one page in memory at a time."""
        bucket, _, key = url.removeprefix("s3://").partition("/")
        query = {"Bucket": bucket, "Prefix": f"{key.strip('/')}/".lstrip("/")}
        while True:
            page = self.call_s3("list_objects_v2", **query)
            # S3 consoles mark a folder with a key that ends in a slash.
            yield from (one for one in page.get("Contents", ()) if not one["Key"].endswith("/"))
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def put_bytes(self, url: str, data: bytes, **conditions: str) -> Any:
        """Write an object in one request. A failed condition raises FileExistsError."""
        write = partial(self.request, "put_object", url, Body=data, **conditions)
        return self._retrying(_Conflict, write)

    def open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        if mode != "rb":
            return super().open(path, mode, **{"block_size": _PART_BYTES, **options})
        return _Reader(self, path, **{"block_size": _READ_AHEAD_BYTES, **options})

    def cat_file(self, path: str, start: int = 0, end: int | None = None, **headers: str) -> bytes:
        if start or end is not None:
            headers["Range"] = f"bytes={start}-{'' if end is None else end - 1}"
        self._download(path, content := BytesIO(), **headers)
        return content.getvalue()

    def get_file(self, rpath: str, lpath: str, **_: Any) -> None:
        with open(lpath, "wb") as stream:
            self._download(rpath, stream)

    def read_tail(self, url: str, count: int) -> tuple[int, bytes]:
        """A file's size and its last bytes, from one request."""
        reply = self._download(url, content := BytesIO(), Range=f"bytes=-{count}")
        size = reply.get("ContentRange", "").rpartition("/")[2]
        return int(size or content.tell()), content.getvalue()

    def _download(self, url: str, target: IO[bytes], **headers: str) -> Any:
        """A retry starts from the first byte, since the object may have been replaced."""

        def download() -> Any:
            reply = self.request("get_object", url, **headers)
            target.seek(0)
            target.truncate()
            sync(self.loop, _copy_body, reply["Body"], target)
            return reply

        return self._retrying(_Interrupted, download)

    def _retrying(self, failure: type[OSError], action: Callable[[], T]) -> T:
        """For the failures that botocore does not retry."""
        for attempt in range(1, self._settings.attempts):
            with suppress(failure):
                return action()
            time.sleep(min(0.1 * 2**attempt, 20) * random.uniform(0.5, 1))
        return action()

    def upload(self, lpath: str | os.PathLike[str], url: str, **conditions: str) -> None:
        """Like `put_file`, but in bounded memory, and a multipart upload is conditional too."""
        # After a conflict, S3 wants a multipart upload to start again.
        self._retrying(_Conflict, partial(self._upload_once, lpath, url, **conditions))

    def _upload_once(self, lpath: str | os.PathLike[str], url: str, **conditions: str) -> None:
        part_bytes = max(_PART_BYTES, os.path.getsize(lpath) // _MAX_PARTS + 1)
        with open(lpath, "rb") as stream:
            chunk = stream.read(part_bytes)
            if len(chunk) < part_bytes:
                self.request("put_object", url, Body=chunk, **conditions)
                return
            upload = {"UploadId": (self.request("create_multipart_upload", url))["UploadId"]}
            parts: list[dict[str, Any]] = []
            try:
                while chunk:
                    part = {"PartNumber": len(parts) + 1}
                    reply = self.request("upload_part", url, Body=chunk, **part, **upload)
                    parts.append({**part, "ETag": reply["ETag"]})
                    chunk = stream.read(part_bytes)
                whole = {"MultipartUpload": {"Parts": parts}, **upload, **conditions}
                self.request("complete_multipart_upload", url, **whole)
            except OSError:
                with suppress(OSError):
                    self.request("abort_multipart_upload", url, **upload)
                raise


class _Reader(AbstractBufferedFile):
    """Checks the ETag on each read, so it never mixes two versions of an object."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        if start >= min(end, self.size):
            return b""
        return bytes(self.fs.cat_file(self.path, start, end, IfMatch=self.details["ETag"]))


@lru_cache(maxsize=8)
def connect(settings: S3Settings, process: object) -> S3:
    """A cached connection. `process` is the rest of the cache key: the pid and AWS_* variables."""
    return S3(settings)


async def _copy_body(body: Any, target: IO[bytes]) -> None:
    try:
        while chunk := await _read(body):
            target.write(chunk)
    finally:
        body.close()


async def _read(body: Any) -> bytes:
    try:
        return bytes(await body.read(_READ_AHEAD_BYTES))
    except (BotoCoreError, TransportError, OSError) as error:
        raise _Interrupted(f"the store's reply broke off: {error}") from None


@contextmanager
def _only_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # s3fs raises an OSError for each error response, with botocore's error as its cause.
        if not isinstance(error.__cause__, ClientError):
            raise
        code = error.__cause__.response["Error"].get("Code")
        if code in ("ConditionalRequestConflict", "OperationAborted", "409"):
            raise _Conflict(errno.EBUSY, f"the store reports a conflict: {code}") from None
        if code in ("PreconditionFailed", "412"):
            raise FileExistsError(errno.EEXIST, "another writer got there first") from None
        if code == "NoSuchBucket":
            raise FileNotFoundError(errno.ENOENT, "the bucket does not exist") from None
        if code in ("403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"):
            # The store's own message may quote the access key.
            raise PermissionError(errno.EACCES, f"the store denies access: {code}") from None
        raise error from None
    except (NoCredentialsError, PartialCredentialsError):
        cause = "no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile"
        raise PermissionError(errno.EACCES, cause) from None
    except Exception as error:  # botocore's, aiohttp's and their parsers' have no common base
        raise OSError(errno.EIO, str(error) or type(error).__name__) from None


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
