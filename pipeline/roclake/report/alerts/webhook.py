"""Posts to a Slack-compatible webhook. Its URL is a credential, so errors name its setting."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx
from pydantic import SecretStr

from roclake.support.errors import RoclakeError

_BACKOFF_S = (1.0, 4.0)
"""The delay before each retry."""
_MAX_DELAY_S = 60
_TIMEOUT_S = 15
_TOO_LONG = (400, 413, 422)
"""The statuses with which chat services refuse a long message."""


class MessageRefused(RoclakeError):
    """The webhook refused this message, and may take a shorter one."""


@dataclass(frozen=True)
class Webhook:
    url: SecretStr
    setting: str = field(compare=False)

    def post(self, text: str) -> None:
        for delay_s in (*_BACKOFF_S, None):
            try:
                response = self._send(text)
            except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError):
                cause = "it is not an http or https URL"
                break
            except httpx.HTTPError as error:
                cause = f"the webhook could not be reached ({type(error).__name__})"
            else:
                if response.is_success:
                    return
                cause = f"the webhook answered with status {response.status_code}"
                if response.status_code in _TOO_LONG:
                    raise MessageRefused(self.setting, cause, "Check the webhook")
                if response.status_code != 429 and not response.is_server_error:
                    break
                retry_after = response.headers.get("Retry-After", "")
                if delay_s is not None and retry_after.isdecimal():
                    delay_s = float(retry_after)
            if delay_s is None or delay_s > _MAX_DELAY_S:
                break
            time.sleep(delay_s)
        raise RoclakeError(self.setting, cause, "Check the webhook")

    def _send(self, text: str) -> httpx.Response:
        with _unlogged():
            return httpx.post(
                self.url.get_secret_value().strip(),
                json={"text": text, "unfurl_links": False},
                timeout=_TIMEOUT_S,
            )


@contextmanager
def _unlogged() -> Iterator[None]:
    """Silence httpx, which logs the URL of every request."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("httpx")
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)
