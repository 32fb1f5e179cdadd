"""What the tests of pushed input share: a table of numbered rows, and a client that uploads them."""

import http.client
import json
from urllib.parse import urlencode

from harness.minio import eventually
from harness.weir import DATABASE, TOKEN, database, pipeline, table

COLUMNS = {"id": "long", "note": "string"}
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}


def chain(name, *nodes):
    """Names the nodes of one unit."""
    return [{"name": f"{name}-{number}" if number else name, **node} for number, node in enumerate(nodes)]


def into(name="rows", **options):
    return {"writeDatabase": {"database": DATABASE, "table": name, **options}}


def uploads(endpoint="rows", **options):
    """The nodes that take CSV and give rows of COLUMNS."""
    columns = table("", COLUMNS)["columns"]
    return {"readUpload": {"endpoint": endpoint, **options}}, {"decodeCsv": {"columns": columns}}


def declare(weir, *nodes, columns=COLUMNS, storage=None, **spec):
    """One unit and one table, both called `rows`."""
    spec = {"checkpointInterval": "100ms", "storage": storage, **spec}
    weir.declare(database(table("rows", columns), storage=storage), pipeline(chain("rows", *nodes), **spec))


def start(weir, name="rows"):
    server = weir.serve()
    server.unit(name).until(interval=0.01)
    return server, server.unit(name)


def csv_of(ids, note="x"):
    return ("id,note\n" + "".join(f"{number},{note}\n" for number in ids)).encode()


def connect(server):
    return http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=90)


def upload(server, body, endpoint="rows", headers=AUTHORIZATION, **parameters):
    """The status and the body of the answer."""
    connection = connect(server)
    try:
        connection.request("POST", f"/streamprocessor/upload/{endpoint}?{urlencode(parameters)}", body, headers)
        answer = connection.getresponse()
        return answer.status, json.load(answer)
    finally:
        connection.close()


def send(server, ids, **parameters):
    """Uploads rows, and says whether that was a repeat."""
    status, answer = upload(server, csv_of(ids), **parameters)
    assert status == 200, answer
    return answer["repeat"]


def roll(unit):
    return unit.finish(fromTermId=unit.status()["currentTermId"])


def ids(weir, name="rows"):
    return weir.column(f'SELECT id FROM "{name}" ORDER BY id')


def until_rows(unit, count, counter="rowsRead"):
    """Waits for the open term to have checkpointed at least this many rows."""
    eventually(lambda: unit.term(unit.status()["currentTermId"])[counter] >= count, timeout=30, interval=0.02)


def inbox(store):
    """On a disk, a name with `#` in it is a write that has not landed."""
    return [name for name in store.names("inboxes/default/ingest/rows/v1/items") if "#" not in name]
