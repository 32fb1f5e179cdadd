"""Asks the query service, and declares what it serves."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pyarrow as pa
from harness.weir import DATABASE, TOKEN, csv_unit, resource

JSON, CSV, ARROW = "application/json", "text/csv", "application/vnd.apache.arrow.stream"
NEVER = {"interval": "1h"}


def database(*tables, name=DATABASE, maintenance=NEVER, **spec):
    return resource("Database", name, tables=list(tables), maintenance=maintenance, **spec)


def watching(weir, name, **writer):
    """A unit that writes the files in the folder `name` to the table of that name, unless `writer` names another."""
    reader = {"paths": [f"{weir.folder}/{name}/*.csv"], "watch": True, "pollInterval": "50ms"}
    nodes = csv_unit(name, readFiles=reader)
    nodes[-1]["writeDatabase"] |= writer
    return nodes


def publish(weir, server, name, text):
    """Makes a term of one file."""
    unit = server.unit(name)
    number = unit.until("Running", interval=0.01)["currentTermId"]
    weir.land(f"{name}/{number:04}.csv", text)
    return unit.finish(fromTermId=number)


def as_csv(names, rows):
    return "".join(",".join("" if value is None else str(value) for value in row) + "\n" for row in [names, *rows])


def send(server, route, body, accept=JSON):
    """A connection whose answer has yet to be read."""
    connection = HTTPConnection(urlsplit(server.url).netloc, timeout=30)
    text = body if isinstance(body, str) else json.dumps(body)
    connection.request("POST", f"/servicegateway/{route}", text, {"Authorization": f"Bearer {TOKEN}", "Accept": accept})
    return closing(connection)


def ask(server, route, body, accept=JSON):
    with send(server, route, body, accept) as connection:
        answer = connection.getresponse()
        return answer.status, answer.read()


def answer(server, route, body, accept=JSON):
    status, content = ask(server, route, body, accept)
    assert status == 200, (body, content)
    return content


def rows(server, route, body):
    return json.loads(answer(server, route, body))["payload"]


def arrow(server, route, body):
    return pa.ipc.open_stream(answer(server, route, body, ARROW)).read_all()


def column(server, query, **options):
    return [value for row in rows(server, "sql", {"query": query, **options}) for value in row.values()]


def refusal(server, route, body, status=400):
    found, content = ask(server, route, body)
    assert found == status, content[:1000]
    return json.loads(content)["error"]
