"""S3 as roclake needs it: conditional writes, one layer of retries, and only OSError."""

import asyncio
import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import BytesIO
from typing import IO, Any

from aiohttp import ClientError as TransportError
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    NoCredentialsError,
    PartialCredentialsError,
)
from fsspec.asyn import sync, sync_wrapper
from pydantic import SecretStr
from s3fs import S3FileSystem
from s3fs.core import S3File
from s3fs.errors import translate_boto_error

from roclake.settings.s3 import S3Settings

_PART_BYTES = 32 * 2**20
_MOST_PARTS = 10_000
_READ_AHEAD_BYTES = 2**20
_CONNECT_SECONDS = 10
_CONNECTIONS = 32


class ConditionFailed(FileExistsError):
    """A conditional request found the key in another state, or met a rival write."""


class _Interrupted(ConnectionError):
    """A reply broke off after its headers, where botocore no longer retries."""


class S3(S3FileSystem):
    """Readers take an error that is no OSError for a fault of the capture, so none may get out."""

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
            default_block_size=_READ_AHEAD_BYTES,
            use_listings_cache=False,
            **({"profile": settings.profile} if settings.profile else {}),
        )
        self._settings = settings
        self.retries = settings.attempts

    def portable_settings(self, *, credentials: bool) -> S3Settings:
        """Settings that reach the same store with nothing of this process's environment.

        Temporary credentials are renewed as they near their end, so ask again for each task.
        """
        return sync(self.loop, self._portable_settings, credentials)

    async def _portable_settings(self, credentials: bool) -> S3Settings:
        names = ("access_key_id", "secret_access_key", "session_token")
        secrets: list[str | None] = [None] * 3
        with _only_os_errors():
            client = await self.set_session()
            if credentials and (found := client._get_credentials()):
                frozen = await found.get_frozen_credentials()
                secrets = [frozen.access_key, frozen.secret_key, frozen.token]
        endpoint = client.meta.endpoint_url
        # Amazon's own address is left to each worker, so that it can follow a bucket's region.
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

    async def _call_s3(self, method: str, *options: dict[str, Any], **parameters: Any) -> Any:
        # s3fs would repeat botocore's whole round of retries five times over.
        with _only_os_errors():
            call = getattr(await self.set_session(), method)
            return await call(**self._get_s3_method_kwargs(call, *options, **parameters))

    call_s3 = sync_wrapper(_call_s3)

    async def _request(self, method: str, url: str, **parameters: Any) -> Any:
        bucket, key, _ = self.split_path(url)
        return await self._call_s3(method, Bucket=bucket, Key=key, **parameters)

    request = sync_wrapper(_request)

    async def _cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **conditions: Any
    ) -> bytes:
        if start is not None or end is not None:
            conditions["Range"] = await self._process_limits(path, start, end)
        await self._download(path, content := BytesIO(), **conditions)
        return content.getvalue()

    async def _get_file(self, rpath: str, lpath: str, **_: Any) -> None:
        with open(lpath, "wb") as stream:
            await self._download(rpath, stream)

    async def _read_tail(self, url: str, count: int) -> tuple[int, bytes]:
        """A file's size and its last bytes, from one request."""
        reply = await self._download(url, content := BytesIO(), Range=f"bytes=-{count}")
        size = reply.get("ContentRange", "").rpartition("/")[2]
        return int(size or content.tell()), content.getvalue()

    read_tail = sync_wrapper(_read_tail)

    async def _download(self, url: str, target: IO[bytes], **conditions: Any) -> Any:
        """A retry starts over, since the key may have been replaced meanwhile."""
        attempt = 1
        while True:
            reply = await self._request("get_object", url, **conditions)
            target.seek(0)
            target.truncate()
            try:
                while chunk := await _read(reply["Body"]):
                    target.write(chunk)
                return reply
            except _Interrupted:
                if attempt == self.retries:
                    raise
                await asyncio.sleep(min(0.1 * 2**attempt, 20))
                attempt += 1
            finally:
                reply["Body"].close()

    async def _upload(self, lpath: str | os.PathLike[str], url: str, **conditions: str) -> None:
        """Like `put_file`, but in little memory, and a large file keeps its conditions."""
        part_bytes = max(_PART_BYTES, os.path.getsize(lpath) // _MOST_PARTS + 1)
        with open(lpath, "rb") as stream:
            chunk = stream.read(part_bytes)
            if len(chunk) < part_bytes:
                await self._request("put_object", url, Body=chunk, **conditions)
                return
            upload = {"UploadId": (await self._request("create_multipart_upload", url))["UploadId"]}
            parts: list[dict[str, Any]] = []
            try:
                while chunk:
                    part = {"PartNumber": len(parts) + 1}
                    reply = await self._request("upload_part", url, Body=chunk, **part, **upload)
                    parts.append({**part, "ETag": reply["ETag"]})
                    chunk = stream.read(part_bytes)
                whole = {"MultipartUpload": {"Parts": parts}, **upload, **conditions}
                await self._request("complete_multipart_upload", url, **whole)
            except OSError:
                with suppress(OSError):
                    await self._request("abort_multipart_upload", url, **upload)
                raise

    upload = sync_wrapper(_upload)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        if mode != "rb":
            options["block_size"] = options.get("block_size") or _PART_BYTES
            return super()._open(path, mode, **options)
        block_size = options.get("block_size") or self.default_block_size
        cache_type = options.get("cache_type") or "readahead"
        return _Reader(self, path, block_size=block_size, cache_type=cache_type)


class _Reader(S3File):
    def _fetch_range(self, start: int, end: int) -> bytes:
        if start >= min(end, self.size):
            return b""
        return bytes(self.fs.cat_file(self.path, start, end, IfMatch=self.details["ETag"]))


@lru_cache(maxsize=8)
def connect(settings: S3Settings, process: object) -> S3:
    """`process` stands for all else that a connection depends on."""
    return S3(settings)


async def _read(body: Any) -> bytes:
    try:
        return bytes(await body.read(_READ_AHEAD_BYTES))
    except (BotoCoreError, TransportError, OSError) as error:
        raise _Interrupted(f"the store's reply broke off: {error}") from None


@contextmanager
def _only_os_errors() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        code = error.response["Error"].get("Code")
        if code in ("PreconditionFailed", "ConditionalRequestConflict", "412"):
            raise ConditionFailed(errno.EEXIST, "another writer got there first") from None
        if code == "NoSuchBucket":
            raise FileNotFoundError(errno.ENOENT, "the bucket does not exist") from None
        if code in ("403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"):
            # The store's own words may quote the key.
            raise PermissionError(errno.EACCES, f"the store denies access: {code}") from None
        raise translate_boto_error(error) from None
    except (NoCredentialsError, PartialCredentialsError):
        cause = "no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile"
        raise PermissionError(errno.EACCES, cause) from None
    except OSError:
        raise
    except Exception as error:  # botocore's, aiohttp's and their parsers' have no common base
        raise OSError(errno.EIO, str(error) or type(error).__name__) from None


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
