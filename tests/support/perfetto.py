"""Perfetto's trace processor: its WebAssembly build, run in Chromium as Perfetto's UI runs it."""

from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from perfetto.common.query_result_iterator import QueryResultIterator
from perfetto.trace_processor.platform import PlatformDelegate
from perfetto.trace_processor.protos import ProtoFactory

from tests.support.needs import program

_POOL = ProtoFactory(PlatformDelegate()).descriptor_pool
_Stream = GetMessageClass(_POOL.FindMessageTypeByName("perfetto.protos.TraceProcessorRpcStream"))

# The worker answers in pieces, which `receive` hands over as they come.
_START = """() => {
    const worker = new Worker("engine_bundle.js"), { port1, port2 } = new MessageChannel();
    const pieces = new ReadableStream({ start(queue) {
        port1.onmessage = ({ data }) => queue.enqueue(data);
        worker.onerror = ({ message }) => queue.error(new Error(message));
    } }).getReader();
    worker.postMessage(port2, [port2]);
    window.send = (text) => port1.postMessage(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)));
    window.receive = async () =>
        btoa(Array.from((await pieces.read()).value, (byte) => String.fromCharCode(byte)).join(""));
}"""


class TraceProcessor:
    def __init__(self, browser):
        folder = Path(program("trace_processor.wasm")).resolve().parent
        context = browser.new_context()
        # Every request is answered from that folder, so none reaches a socket.
        context.route(
            "**/*", lambda route: route.fulfill(path=folder / route.request.url.split("/")[-1])
        )
        context.route("**/", lambda route: route.fulfill(body="", content_type="text/html"))
        self._page = context.new_page()
        self._page.goto("http://localhost/")
        self._page.evaluate(_START)

    def load(self, path):
        self._send(request="TPM_RESET_TRACE_PROCESSOR")
        self._receive()
        self._send(request="TPM_APPEND_TRACE_DATA", append_trace_data=path.read_bytes())
        assert not self._receive().append_result.error
        self._send(request="TPM_FINALIZE_TRACE_DATA")
        self._receive()

    def rows(self, query):
        self._send(request="TPM_QUERY_STREAMING", query_args={"sql_query": query})
        names, batches = [], []
        while not (batches and batches[-1].is_last_batch):
            result = self._receive().query_result
            assert not result.error, result.error
            names = names or list(result.column_names)
            batches += result.batch
        rows = QueryResultIterator(names, batches)
        return [tuple(getattr(row, name) for name in names) for row in rows]

    def _send(self, **message):
        data = _Stream(msg=[message]).SerializeToString()
        self._page.evaluate("text => send(text)", b64encode(data).decode())

    def _receive(self):
        data = b""
        while True:
            data += b64decode(self._page.evaluate("receive()"))
            with suppress(DecodeError):  # the message is not whole yet
                [message] = _Stream.FromString(data).msg
                return message
