"""Receives traces as an OpenTelemetry collector does: OTLP over HTTP."""

from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Self

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.minio import eventually
from harness.served import Served

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
# The header of a caller that is tracing.
TRACEPARENT = {"traceparent": f"00-{TRACE}-{CALLER}-01"}


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str


class Collector(Served):
    def __init__(self, host: str = "127.0.0.1") -> None:
        self.host = host
        self.bodies: list[bytes] = []

    def start(self) -> Self:
        bodies = self.bodies

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                is_traces = self.path == "/v1/traces"
                bodies.extend([body] if is_traces else [])
                self.send_response_only(200 if is_traces else 404)
                self.end_headers()

        self.server = ThreadingHTTPServer((self.host, 0), Handler)
        self.endpoint = f"http://{self.host}:{self.server.server_port}"
        Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def stop(self) -> None:
        self.server.shutdown()
        self.server.server_close()

    def spans(self) -> list[Span]:
        return [
            Span(span.name, span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
            for body in list(self.bodies)
            for process in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in process.scope_spans
            for span in scope.spans
        ]

    def await_trace(self, parents: dict[str, str]) -> None:
        """Waits for the trace of TRACEPARENT to have these spans, each with the parent that is named."""

        def check() -> bool:
            spans = [span for span in self.spans() if span.trace == TRACE]
            names = {span.id: span.name for span in spans} | {CALLER: "caller"}
            found = {span.name: names.get(span.parent) for span in spans}
            assert found == parents, found
            return True

        eventually(check)
