"""Posts to a Slack-compatible webhook. Its URL is a credential, so errors name its setting."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx
from pydantic import SecretStr

from roclake.support.errors import RoclakeError

PAUSES_S = (1.0, 4.0)
"""Before the second attempt and the third."""
_LONGEST_PAUSE_S = 60
_TIMEOUT_S = 15


@dataclass(frozen=True)
class Webhook:
    url: SecretStr
    setting: str = field(compare=False)

    def post(self, text: str) -> None:
        for pause_s in (*PAUSES_S, None):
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
                if response.status_code != 429 and not response.is_server_error:
                    break
                asked = response.headers.get("Retry-After", "")
                if pause_s is not None and asked.isdecimal():
                    pause_s = float(asked)
            if pause_s is None or pause_s > _LONGEST_PAUSE_S:
                break
            time.sleep(pause_s)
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
    """httpx logs the URL of every request."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("httpx")
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)
