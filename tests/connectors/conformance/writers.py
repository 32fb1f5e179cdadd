"""A rig for each writer. Each is fed by files on the disk."""

import contextlib
import fcntl
import io
import json
import os
import re
import signal
import threading
import uuid
from collections import Counter
from itertools import count

import pyarrow.parquet as pq
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from connectors.conformance.rig import CSV, Promise, Rig, csv
from connectors.pushed import AUTHORIZATION
from deltalake import DeltaTable
from harness import kafka, postgres
from harness.tickerplant import Process
from harness.web import Reply
from kafka.topics import Topic
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect


class Writer(Rig):
    encoder = None

    def options(self):
        raise NotImplementedError

    def build(self):
        options = self.options() | ({"directWrite": self.direct} if self.has_direct_write else {})
        return [self.watcher(), CSV, *([{self.encoder: {}}] if self.encoder else []), {self.kind: options}]

    def put(self, ids):
        self.land(f"{ids[0]}.csv", csv(ids))

    @contextlib.contextmanager
    def stalled(self):
        self.server.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.server.process.send_signal(signal.SIGCONT)


def ids_in(parquet):
    return pq.ParquetFile(io.BytesIO(parquet)).read()["id"].to_pylist()


class WriteDatabase(Writer):
    kind, has_direct_write = "writeDatabase", True

    def options(self):
        self.store = self.database_on_minio()
        return {"database": self.name, "table": "t"}

    def rows(self):
        table = DeltaTable(f"{self.store.url}/databases/{self.name}/t", storage_options=self.store.options)
        names = [uri.removeprefix(f"{self.store.url}/") for uri in table.file_uris()]
        return [number for name in names for number in ids_in(self.store.read(name))]


class WriteFiles(Writer):
    kind, has_direct_write = "writeFiles", True

    def options(self):
        self.store, access = self.bucket()
        return {"path": f"{self.store.url}/out", **access}

    def rows(self):
        names = [name for name in self.store.names("out") if not name.startswith("_")]
        return [number for name in names for number in ids_in(self.store.read(f"out/{name}"))]


class WriteStream(Writer):
    kind, has_direct_write = "writeStream", True

    def options(self):
        self.storage = self.on_minio()
        self.beside({"readStream": {"stream": "s"}}, self.into_table())
        return {"stream": "s"}

    def rows(self):
        self.other.finish(key=uuid.uuid4().hex)
        return self.table_rows()


class WriteKafka(Writer):
    kind, encoder = "writeKafka", "encodeJson"

    def options(self):
        self.server, self.keys = self.servers.kafka, {"username": kafka.USERNAME, "password": kafka.PASSWORD}
        self.topic = Topic(self.server)
        # By default it would take 30 s to report an outage.
        return self.topic.access("sasl", options={"message.timeout.ms": "5000"}, **self.secret)

    def rows(self):
        settings = {"group.id": "tests", "isolation.level": "read_committed", "enable.partition.eof": True}
        settings |= {"enable.auto.commit": False, "fetch.wait.max.ms": 200}
        with contextlib.closing(Consumer(self.topic.client | settings)) as consumer:
            consumer.assign([TopicPartition(self.topic.name, 0, OFFSET_BEGINNING)])
            ids = []
            while not (message := consumer.poll(60)).error():
                ids.append(json.loads(message.value())["id"])
            return ids


class WritePostgres(Writer):
    kind, has_direct_write = "writePostgres", True

    def options(self):
        self.server, self.keys = self.servers.postgres, {"password": postgres.PASSWORD}
        self.table = self.name.replace("-", "_")
        self.server.sql(f"CREATE TABLE {self.table} (id bigint)")
        return {**self.server.access(self.name), "table": self.table}

    def rows(self):
        return [number for (number,) in self.server.sql(f"SELECT id FROM {self.table}")]

    @contextlib.contextmanager
    def stalled(self):
        with self.server.connect() as connection, connection.transaction():
            connection.execute(f"LOCK TABLE {self.table}")
            yield


class WriteKdb(Writer):
    kind, promise = "writeKdb", Promise.AT_LEAST_ONCE

    def options(self):
        self.keys = {"username": "weir", "password": "the-process-password"}
        self.server = Process(":".join(self.keys.values())).start()
        return {"address": self.server.address, "function": "f", **self.secret}

    def rows(self):
        return [number for _, table in self.server.calls for number in table.columns["id"].values]

    def stalled(self):
        return self.server.lock

    def close(self):
        self.server.stop()


class WriteHttp(Writer):
    kind, encoder, promise = "writeHttp", "encodeJson", Promise.AT_LEAST_ONCE

    def options(self):
        self.server, self.keys = self.servers.web, {"token": "the-token-for-writing"}
        self.lock, self.taken = threading.Lock(), []
        return {"url": self.server.on(f"/{self.name}", self.answer), "maxRetryAttempts": 1, **self.secret}

    def answer(self, request):
        if request.headers.get("authorization") != f"Bearer {self.keys['token']}":
            return Reply(status=401)
        with self.lock:
            self.taken += [json.loads(line)["id"] for line in request.body.splitlines()]
        return Reply()

    def rows(self):
        return list(self.taken)

    def stalled(self):
        return self.lock


class WriteSubscriber(Writer):
    """A client is owed only what is sent after it has joined."""

    kind, promise = "writeSubscriber", Promise.LIVE_VIEW

    def options(self):
        self.storage, self.lock, self.seen, self.padding = self.on_minio(), threading.Lock(), [], ""
        return {"endpoint": self.name}

    def build(self):
        reader, _, writer = super().build()
        columns = [*CSV["decodeCsv"]["columns"], {"name": "padding", "type": "string"}]
        return [reader, {"decodeCsv": {"columns": columns}}, writer]

    def put(self, ids):
        self.land(f"{ids[0]}.csv", "id,padding\n" + "".join(f"{number},{self.padding}\n" for number in ids))

    def attach(self, server):
        super().attach(server)
        url = f"{server.url.replace('http', 'ws')}/streamprocessor/subscribe/{self.name}"
        client = connect(url, additional_headers=AUTHORIZATION, proxy=None, max_queue=1, max_size=None)
        self.missed, self.follower = len(self.sent), threading.Thread(target=self.follow, args=[client], daemon=True)
        self.follower.start()

    def follow(self, client):
        with client, contextlib.suppress(ConnectionClosed):
            for text in client:
                with self.lock:
                    self.seen += [row["id"] for row in json.loads(text)]

    @contextlib.contextmanager
    def stalled(self):
        """The rows are wide meanwhile, so that the client falls too far behind."""
        with self.lock:
            self.padding = "x" * 50_000
            yield
            self.padding = ""
        self.follower.join(30)
        assert not self.follower.is_alive(), "the slow client is still connected"
        self.attach(self.api)

    def rows(self):
        return list(self.seen)

    def due(self):
        return Counter(self.sent[self.missed :]), Counter(self.sent)


class WriteConsole(Writer):
    """Weir's standard output is a pipe that holds one page."""

    kind, promise = "writeConsole", Promise.LIVE_VIEW

    def options(self):
        self.storage, self.lock, self.text = self.on_minio(), threading.Lock(), bytearray()
        os.mkfifo(path := self.weir.folder / "console")
        self.weir.wrapper = ["sh", "-c", 'exec "$@" >"$0"', str(path)]
        # This end keeps the pipe open while no Weir runs.
        self.spare = os.open(path, os.O_RDWR)
        fcntl.fcntl(self.spare, fcntl.F_SETPIPE_SZ, 4096)
        threading.Thread(target=self.drain, args=[path.open("rb", buffering=256)], daemon=True).start()
        return {"prefix": "row> "}

    def drain(self, pipe):
        logs = (self.weir.folder / f"serve-{number}.log" for number in count())
        with pipe:
            for line in pipe:
                with self.lock:
                    self.text += line
                if b"listening on" in line:
                    # That is where the harness looks for the address.
                    with next(logs).open("ab") as log:
                        log.write(line)

    def rows(self):
        return [int(number) for number in re.findall(rb'row> \{"id":(\d+)\}\n', bytes(self.text))]

    def stalled(self):
        return self.lock

    def close(self):
        os.close(self.spare)


WRITERS = [
    *(WriteDatabase, WriteKafka, WriteFiles, WriteStream, WritePostgres),
    *(WriteKdb, WriteHttp, WriteSubscriber, WriteConsole),
]
