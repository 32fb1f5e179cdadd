"""A rig for each reader. Each writes a table on the disk, and beside it a `writeHttp` that can be stalled."""

import contextlib
import io
import json
import threading
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
from connectors.clouds import Container, GoogleBucket
from connectors.conformance.rig import BATCH, COLUMNS, CSV, WATCH, Promise, Rig, csv
from connectors.pushed import upload
from harness import azurite, gcs, kafka, mosquitto, postgres, sql_server
from harness.kdb import Client, Signal, Table, Vector
from harness.minio import free_port
from harness.tickerplant import Tickerplant
from harness.web import Reply
from harness.weir import TOKEN
from kafka.topics import Topic, events
from pyarrow import flight

JSON = {"decodeJson": {"columns": COLUMNS}}


class Reader(Rig):
    decoder = None
    has_direct_write = True

    def options(self):
        raise NotImplementedError

    def build(self):
        self.flowing = threading.Event()
        self.flowing.set()
        source = [{self.kind: self.options()}, self.decoder or {"applySchema": {"columns": COLUMNS}}]
        encode = {"encodeJson": {}, "inputs": [f"{self.name}-1"]}
        post = {"url": self.servers.sink.on(f"/{self.name}", self.answer), "timeout": "10m"}
        return [*source, self.into_table(), encode, {"writeHttp": post}]

    def answer(self, _):
        self.flowing.wait()
        return Reply()

    @contextlib.contextmanager
    def stalled(self):
        self.flowing.clear()
        try:
            yield
        finally:
            self.flowing.set()

    def rows(self):
        return self.table_rows()


class ReadFiles(Reader):
    kind, decoder = "readFiles", CSV

    def options(self):
        self.storage = self.on_minio()
        return self.watcher()["readFiles"]

    def put(self, ids):
        self.land(f"{ids[0]}.csv", csv(ids))


class ReadS3(Reader):
    kind, decoder, is_fed_by_server = "readS3", CSV, True

    def place(self):
        return self.bucket()[0]

    def options(self):
        self.store = self.place()
        return {"paths": [f"{self.store.url}/*.in"], **WATCH, **self.store.access, **self.secret}

    def put(self, ids):
        self.store.write(f"{ids[0]}.in", csv(ids).encode())


class ReadGcs(ReadS3):
    kind, is_fed_by_server = "readGcs", False

    def place(self):
        self.server, self.keys = self.servers.gcs, {"GOOGLE_STORAGE_TOKEN": gcs.TOKEN}
        return GoogleBucket(self.weir, self.server)


class ReadAzure(ReadS3):
    kind = "readAzure"

    def place(self):
        self.server = self.servers.azurite
        self.keys = {"AZURE_STORAGE_ACCOUNT": azurite.ACCOUNT, "AZURE_STORAGE_SHARED_KEY": azurite.KEY}
        return Container(self.weir, self.server)


class ReadParquet(ReadS3):
    kind, decoder = "readParquet", None

    def put(self, ids):
        pq.write_table(pa.table({"id": ids}), content := io.BytesIO(), row_group_size=BATCH // 4)
        self.store.write(f"{ids[0]}.in", content.getvalue())


class ReadKafka(Reader):
    kind, decoder, is_fed_by_server = "readKafka", JSON, True

    def options(self):
        self.server, self.keys = self.servers.kafka, {"username": kafka.USERNAME, "password": kafka.PASSWORD}
        self.topic = Topic(self.server, partitions=2)
        return self.topic.reader("sasl", **self.secret)

    def put(self, ids):
        self.topic.send(events(ids), partition=self.batches % 2)


class ReadMqtt(Reader):
    kind, decoder, is_fed_by_server, promise = "readMqtt", JSON, True, Promise.AT_LEAST_ONCE

    def options(self):
        self.server = self.servers.mosquitto
        self.keys = {"username": mosquitto.USERNAME, "password": mosquitto.PASSWORD}
        return {"broker": self.server.url, "topic": self.name, "qos": 1, **self.secret}

    def put(self, ids):
        self.server.publish(self.name, map(json.dumps, events(ids)))


class Triggered(Reader):
    """Every answer is the same rows, so each of them is due once for each trigger."""

    def next_batch(self):
        return range(BATCH)

    def build(self):
        nodes = super().build()
        nodes[0][self.kind]["trigger"] = "api"
        return nodes

    def put(self, _):
        path = f"/streamprocessor/pipeline/{self.name}/admin/triggerRead?opIDs={self.name}&key={self.batches}"
        status, text = self.api.request(path, {})
        assert status in (200, 202), text


class ReadHttp(Triggered):
    kind, decoder = "readHttp", CSV

    def options(self):
        def answer(request):
            is_known = request.headers.get("authorization") == f"Bearer {self.keys['token']}"
            return Reply(csv(range(BATCH)).encode()) if is_known else Reply(status=401)

        self.server, self.keys = self.servers.web, {"token": "the-token-for-reading"}
        return {"url": self.server.on(f"/{self.name}", answer), "maxRetryAttempts": 1, **self.secret}


class ReadPostgres(Triggered):
    kind = "readPostgres"

    def options(self):
        self.server, self.keys = self.servers.postgres, {"password": postgres.PASSWORD}
        return {**self.server.access(self.name), "query": f"SELECT generate_series(0, {BATCH - 1}) AS id"}


class ReadSqlServer(Triggered):
    kind = "readSqlServer"

    def options(self):
        self.server, self.keys = self.servers.sql_server, {"password": sql_server.PASSWORD}
        result = sql_server.Result({"id": "bigint"}, [[number] for number in range(BATCH)])
        return {**self.server.access(self.name), "query": self.server.on("SELECT id FROM t", result)}


class ReadExpression(Triggered):
    kind, sql = "readExpression", f"SELECT value AS id FROM range({BATCH})"

    def options(self):
        self.storage = self.on_minio()
        return {"sql": self.sql}


class ReadDatabase(Triggered):
    kind = "readDatabase"

    def options(self):
        self.database_on_minio()
        fill = {"database": self.name, "table": "t"}
        self.beside({"readExpression": {"sql": ReadExpression.sql}}, {"writeDatabase": fill})
        return {**fill, "retryAttempts": 1, "retryWait": "100ms"}

    def put(self, ids):
        if not self.batches:
            assert self.other.status()["phase"] == "Finished"
        super().put(ids)


class ReadUpload(Reader):
    kind, decoder, has_inbox = "readUpload", CSV, True

    def options(self):
        self.storage = self.on_minio()
        return {"endpoint": self.name}

    def put(self, ids):
        status, answer = upload(self.api, csv(ids), self.name, key=ids[0])
        assert status == 200, answer


class ReadCallbackByFlight(Reader):
    kind, has_inbox = "readCallback", True

    def options(self):
        self.storage = self.on_minio()
        return {"callback": self.name}

    def put(self, ids):
        headers = [(b"authorization", f"Bearer {TOKEN}".encode()), (b"weir-key", b"%d" % ids[0])]
        rows, descriptor = pa.table({"id": ids}), flight.FlightDescriptor.for_path(self.name)
        url = self.api.url.replace("http", "grpc")
        with (
            flight.connect(url, generic_options=[("grpc.enable_http_proxy", 0)]) as client,
            client.do_put(descriptor, rows.schema, flight.FlightCallOptions(60, headers=headers))[0] as writer,
        ):
            writer.write(rows)


class ReadCallbackByKdb(Reader):
    """A call has no key. So one that gets no answer is not made again, and its rows may or may not have been taken."""

    kind, has_inbox = "readCallback", True

    def options(self):
        self.storage, self.port, self.doubtful = self.on_minio(), free_port(), []
        self.weir.secret("feed", password="the-feed-password")
        return {"callback": self.name, "port": self.port, "secretRef": {"name": "feed"}}

    def put(self, ids):
        client = Client(self.port, "feed:the-feed-password")
        try:
            client.call([self.name, Table({"id": Vector("j", list(ids))})])
        except (OSError, Signal) as refusal:
            self.doubtful += ids
            self.batches += 1
            raise ConnectionError(refusal) from refusal
        finally:
            client.socket.close()

    def due(self):
        return Counter(self.sent), Counter(self.sent + self.doubtful)


class ReadTickerplant(Reader):
    kind = "readTickerplant"

    def options(self):
        self.keys, logs = {"username": "feed", "password": "the-plant-password"}, self.weir.folder / self.name
        tables = {"trade": {"time": "n", "sym": "s", "id": "j"}}
        self.server = Tickerplant(logs, tables, login=":".join(self.keys.values())).start()
        return {"address": self.server.address, "logDir": str(logs), **self.secret}

    def put(self, ids):
        self.server.update("trade", *((1, "A", number) for number in ids))

    def close(self):
        self.server.stop()


class ReadStream(Reader):
    kind, is_fed_by_server = "readStream", True

    def options(self):
        self.storage = self.on_minio()
        self.beside(self.watcher(), CSV, {"writeStream": {"stream": "s"}})
        return {"stream": "s"}

    def put(self, ids):
        self.land(f"{ids[0]}.csv", csv(ids))
        status, answer = self.other.roll(key=str(ids[0]))
        assert status in (200, 202), answer
        assert self.other.term(answer["termId"], wait="30s")["state"] == "finished"


READERS = [
    *(ReadFiles, ReadS3, ReadGcs, ReadAzure, ReadParquet, ReadKafka, ReadMqtt),
    *(ReadHttp, ReadPostgres, ReadSqlServer, ReadDatabase, ReadExpression),
    *(ReadUpload, ReadCallbackByFlight, ReadCallbackByKdb, ReadTickerplant, ReadStream),
]
