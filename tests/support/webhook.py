"""A chat service's webhook, on loopback."""

import json
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

HANG_UP = 0


class Chat(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers = defaultdict(list)
        """By channel, the statuses to answer with before 200; one may be (status, Retry-After)."""
        self.attempts = 0
        self.max_characters, self.too_long = 40_000, 400
        self._messages = defaultdict(list)

    def url(self, channel="all"):
        return f"http://127.0.0.1:{self.server_port}/hooks/s3cr3t/{channel}"

    def take(self, channel="all"):
        """The texts delivered since the last call."""
        return self._messages.pop(channel, [])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        channel = self.path.rpartition("/")[2]
        self.server.attempts += 1
        answers = self.server.answers[channel]
        answer = answers.pop(0) if answers else 200
        status, wait = answer if isinstance(answer, tuple) else (answer, None)
        if len(body["text"]) > self.server.max_characters:
            status = self.server.too_long
        if status == 200:
            self.server._messages[channel].append(body["text"])
        if status != HANG_UP:
            self.send_response(status)
            if wait is not None:
                self.send_header("Retry-After", str(wait))
            self.end_headers()

    def log_message(self, *args):
        pass


@contextmanager
def chat_server():
    with Chat() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
