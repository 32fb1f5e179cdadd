"""Every commit relies on put-if-absent, so a store that ignores it is refused."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness.weir import csv_unit, database, pipeline
from servers.stores import KEYS
from servers.ticks import ticks, ticks_table


class CarelessStore(BaseHTTPRequestHandler):
    """An empty bucket that takes every put, whatever its conditions."""

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.puts.append((self.path, self.headers["If-None-Match"]))
        self.answer(200)

    def do_GET(self):
        self.answer(200, b"<ListBucketResult/>") if "list-type" in self.path else self.answer(404)

    do_HEAD = do_GET

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("ETag", '"0"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def careless():
    with ThreadingHTTPServer(("127.0.0.1", 0), CarelessStore) as server:
        server.puts = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("holds", ["logs", "tables"])
def test_it_is_refused_before_anything_is_entrusted_to_it(weir, careless, holds):
    weir.secret("keys", **KEYS)
    endpoint = f"http://127.0.0.1:{careless.server_port}"
    storage = {holds: {"url": "s3://careless/store", "endpoint": endpoint, "secretRef": {"name": "keys"}}}
    weir.land("a.csv", ticks([1]))
    weir.declare(
        database(ticks_table(), storage=storage.get("tables")),
        pipeline(csv_unit("ticks", readFiles={"paths": ["a.csv"]}), storage=storage.get("logs")),
    )

    assert "s3://careless/store ignores put-if-absent" in weir.run(status=1).stderr
    assert set(careless.puts) == {("/careless/store/.weir-probe", "*")}
