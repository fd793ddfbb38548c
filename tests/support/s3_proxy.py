"""Stands on loopback between roclake and the test's S3 server, to count requests and spoil some."""

import http.client
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.s3 import KEY, SECRET

_ERRORS = {
    "throttle": (503, "SlowDown"),
    "fail": (500, "InternalError"),
    "deny": (403, "AccessDenied"),
    "conflict": (409, "ConditionalRequestConflict"),
    "no checksum": (400, "InvalidRequest"),
    "not implemented": (501, "NotImplemented"),
}


@dataclass(frozen=True)
class Request:
    method: str
    """The HTTP method, or LIST."""
    key: str
    conditions: frozenset[str]
    has_checksum: bool = False


class Proxy(ThreadingHTTPServer):
    """`decide(request)` returns None to pass it on, a key of _ERRORS, or one of these:

    "drop": hang up at once. "lose reply": hang up once the store has acted. "cut": hang up half
    way through the reply. "ignore if-match", "ignore if-none-match": act as an older store does.
    """

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream).netloc
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.decide = lambda request: None

    def handle_error(self, request, client_address):
        """Clients get killed."""


@contextmanager
def proxy_to(server):
    with Proxy(server.endpoint) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        if len(body) < length:
            return
        self.server.requests.append(request := self._described())
        action = self.server.decide(request)
        if action == "drop":
            return
        if action in _ERRORS:
            status, code = _ERRORS[action]
            content = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            headers = [("Content-Length", len(content))]
        else:
            ignored = action.removeprefix("ignore ") if action else None
            status, headers, content = self._forward(body, ignored)
        if action == "lose reply":
            return
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            if self.command != "HEAD":
                self.wfile.write(content[: len(content) // 2] if action == "cut" else content)
            self.close_connection = action == "cut"

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass

    def _described(self):
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        conditions = frozenset(n for n in ("if-match", "if-none-match") if n in self.headers)
        if "list-type" in query:
            return Request("LIST", query.get("prefix", [""])[0], conditions)
        key = unquote(url.path).split("/", 2)[-1]
        return Request(self.command, key, conditions, "content-md5" in self.headers)

    def _forward(self, body, ignored):
        headers = {name.lower(): value for name, value in self.headers.items()}
        headers.pop("expect", None)
        if headers.pop(ignored, None):
            headers = self._signed_anew(body)
        with closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, headers)
            reply = upstream.getresponse()
            content = reply.read()
        kept = [(n, v) for n, v in reply.getheaders() if n.lower() != "transfer-encoding"]
        length = [] if reply.getheader("Content-Length") else [("Content-Length", len(content))]
        return reply.status, kept + length, content

    def _signed_anew(self, body):
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        request = AWSRequest(self.command, f"http://{self.server.upstream}{self.path}", data=body)
        S3SigV4Auth(Credentials(KEY, SECRET), "s3", "us-east-1").add_auth(request)
        return dict(request.headers)
