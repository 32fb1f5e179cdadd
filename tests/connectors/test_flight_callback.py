"""`readCallback` over Arrow Flight, with pyarrow's client."""

import json

import pyarrow as pa
import pytest
from connectors.pushed import declare, ids, inbox, into, roll, start
from harness.minio import eventually
from harness.weir import TOKEN, table
from pyarrow import flight
from servers.stores import Disk

READ = {"readCallback": {"callback": "trade"}}


def rows(numbers, note="x"):
    return pa.table({"note": [note] * len(numbers), "id": pa.array(numbers, pa.int64())})


class Call:
    def __init__(self, server, schema=None, path=("trade",), token=TOKEN, key=None, **writing):
        self.client = flight.connect(
            server.url.replace("http", "grpc"), generic_options=[("grpc.enable_http_proxy", 0)]
        )
        headers = {"authorization": token and f"Bearer {token}", "weir-key": key}
        headers = [(name.encode(), value.encode()) for name, value in headers.items() if value]
        timeout = writing.pop("timeout", 60)
        options = flight.FlightCallOptions(timeout, pa.ipc.IpcWriteOptions(**writing), headers)
        descriptor = flight.FlightDescriptor.for_path(*path)
        self.writer, self.reader = self.client.do_put(descriptor, schema or rows([0]).schema, options)

    def acknowledged(self):
        return json.loads(self.reader.read().to_pybytes())


def put(server, data, **options):
    with Call(server, data.schema, **options).writer as writer:
        writer.write(data)


def test_an_acknowledgement_counts_the_rows_that_are_durable(weir):
    declare(weir, READ, into(), checkpointInterval="1h")
    server, _ = start(weir)
    put(server, rows([0], "y" * (9 << 20)), path=("ingest", "trade"))
    put(server, rows([1]), compression="zstd")
    call = Call(server)
    for numbers, total in ([2, 3], 2), ([4, 5, 6], 5):
        call.writer.write(rows(numbers))
        assert call.acknowledged() == {"rows": total}

    server.kill()

    roll(start(weir)[1])
    assert ids(weir) == list(range(7))


@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize("deltas", [True, False])
def test_dictionaries_grow_and_are_replaced(weir, deltas, key):
    declare(weir, READ, into())
    server, unit = start(weir)
    steps = [
        (["a"], [0]),
        (["a", "b"], [1, 0]),
        (["a", "b"], [1]),
        (["a", "b", "c"], [2, 0]),
        (["z"], [0]),
        (["z"], [0]),
    ]
    schema = pa.schema({"id": pa.int64(), "note": pa.dictionary(pa.int8(), pa.string())})
    call, notes = Call(server, schema, key=key, emit_dictionary_deltas=deltas), []
    for words, picks in steps:
        column = pa.DictionaryArray.from_arrays(pa.array(picks, pa.int8()), words)
        call.writer.write(pa.record_batch([range(len(notes), len(notes) + len(picks)), column], schema=schema))
        notes += column.to_pylist()
        assert key or call.acknowledged() == {"rows": len(notes)}
    call.writer.close()

    roll(unit)
    assert weir.column("SELECT note FROM rows ORDER BY id") == notes


def test_a_long_call_need_not_read_its_acknowledgements(weir):
    declare(weir, READ, into())
    server, unit = start(weir)
    with Call(server).writer as writer:
        writer.write_table(rows(range(5000), "x" * 400), max_chunksize=1)
    assert roll(unit)["rowsRead"] == 5000
    assert ids(weir) == list(range(5000))


def test_a_keyed_call_is_all_or_nothing(weir):
    declare(weir, READ, into())
    server, unit = start(weir)

    # pyarrow cancels a put only by its deadline.
    with pytest.raises(flight.FlightTimedOutError):
        cancelled = Call(server, key="k", timeout=0.5)
        cancelled.writer.write(rows([-1]))
        assert cancelled.reader.read() is None
        cancelled.writer.close()
    killed = Call(server, key="k")
    killed.writer.write(rows([-1], "x" * (9 << 20)))
    eventually(lambda: inbox(Disk(weir)))
    server.kill()
    with pytest.raises(flight.FlightUnavailableError):
        killed.writer.close()

    server, unit = start(weir)
    call = Call(server, key="k")
    call.writer.write_table(rows([1, 2, 3]), max_chunksize=1)
    call.writer.done_writing()
    assert call.acknowledged() == {"rows": 3}
    put(server, rows([-2]), key="k")
    roll(unit)
    assert ids(weir) == [1, 2, 3]


def test_refusals_say_why_and_store_nothing(weir):
    declare(weir, {"readCallback": {"callback": "trade", "inboxSize": "10Ki"}}, into())
    server, unit = start(weir)
    for token in None, "wrong":
        with pytest.raises(flight.FlightUnauthenticatedError):
            put(server, rows([1]), token=token)
    for words, data, options in [
        ("`id`", pa.table({"note": ["x"]}), {}),
        ("`id`", pa.table({"note": ["x"]}), {"key": "k"}),
        ("`trade`", rows([1]), {"path": ["trad"]}),
        ("descriptor's path", rows([1]), {"path": ["a", "b", "trade"]}),
        ("inboxSize", rows([1], "x" * 20_000), {"key": "large"}),
    ]:
        with pytest.raises(pa.ArrowException, match=words):
            put(server, data, **options)
    put(server, rows([7]), key="k")
    roll(unit)
    assert ids(weir) == [7]

    # A value that does not fit is a bad record, which is for the unit to judge.
    put(server, pa.table({"note": ["x"], "id": [1.5]}))
    unit.until("Failed", saying="`id`")


def test_the_key_is_the_default_group(weir):
    columns = {"id": "long", "sym": "symbol", "price": "float"}
    reader = {"readCallback": {"callback": "trade", "key": "sym", "columns": table("", columns)["columns"]}}
    declare(weir, reader, {"sma": {"column": "price", "size": 2}}, into(), columns=columns)
    server, unit = start(weir)
    put(server, pa.table({"id": range(4), "sym": list("abab"), "price": [1.0, 10.0, 3.0, 30.0]}))
    roll(unit)
    assert weir.column("SELECT price FROM rows ORDER BY id") == [1, 10, 2, 20]
