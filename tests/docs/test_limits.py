"""The table of limits in docs/guarantees.md says what the code does."""

import re

import pytest
from docs.fragments import MARKET
from docs.pages import ROOT, Page

UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
STATED = {what: figure for _, what, figure in Page(ROOT / "docs/guarantees.md").rows("Limits")}
FILTER_DEPTH = "Levels of nesting in getData's `filter`"

# Each row's file or folder, and there either a constant's name or a pattern that finds the figure.
SOURCES = {
    "A file": "cli/src MAX_MANIFEST",
    "Characters in a pipeline's name": r"worker/src/plan must be 2 to (\d+)",
    "Nodes in a pipeline": "crds/src MAX_NODES",
    "Routes that rows can take through a unit": "worker/src/plan MAX_BRANCHES",
    "Columns in a schema": "worker/src/plan MAX_COLUMNS",
    "`replicas`": "crds/src MAX_REPLICAS",
    "`chunkSize`": "worker/src/plan MAX_CHUNK",
    "`pollLimit`": "worker/src/plan MAX_POLL",
    "Characters in a `key`": r"crds/src max = (\d+)\)\)\]\s+pub key:",
    "Globs in `expect.paths`": r"crds/src max = (\d+)\), inner.*\s+pub paths:",
    "Triggers that wait, for each unit": "worker/engine/src MAX_TRIGGERS",
    "Ignored columns that a term names": "worker/ledger/src MAX_IGNORED_COLUMNS",
    "A record in a file, or a compressed Avro block": "formats/src MAX_RECORD",
    "Lines of titles above a CSV header": "formats/src/csv MAX_TITLES",
    "Those titles and the header": "formats/src/csv HEADER_BYTES",
    "Levels of nesting in a record": "formats/src/record MAX_DEPTH",
    "Levels of nesting in Parquet's schema": "formats/src/record MAX_DEPTH / 2",
    "Values in one message or line": "formats/src/record MAX_CELLS",
    "One MiB of messages, once inflated or decoded": "formats/src/message MAX_BATCH",
    "An Avro block, once decompressed": "formats/src/avro MAX_BLOCK",
    "A Parquet page": "formats/src/columnar MAX_PAGE",
    "A Parquet footer": "formats/src/columnar MAX_FOOTER",
    "An Arrow batch": "formats/src/columnar MAX_BATCH",
    "A captured packet": "formats/src/pcap MAX_BLOCK",
    "An answer to `readHttp`": "worker/connectors/src/http MAX_BODY",
    "References of a schema in the registry": "worker/kafka/src MAX_REFERENCES",
    "Items in an inbox": "worker/connectors/src/inbox MAX_ITEMS",
    "Large uploads that arrive at an inbox at once": "worker/connectors/src/inbox MOST_ARRIVING",
    "An Arrow Flight message": "gateway/src/flight MAX_MESSAGE",
    "A kdb+ message, compressed or not": "formats/src/kdb MAX_MESSAGE",
    "kdb+ clients of a `readCallback`": "worker/connectors/src/kdb MOST_CLIENTS",
    "An MQTT message": "worker/connectors/src/mqtt MAX_PACKET",
    "Clients of a `writeSubscriber`": "worker/connectors/src/live.rs MOST_CLIENTS",
    "How far such a client may fall behind": "worker/connectors/src MOST_BEHIND",
    "Memory for one `sql` query of a batch": "worker/operators/src/sql MEMORY",
    "Sliding or count windows that one row is in": "worker/operators/src/windows MAX_OVERLAP",
    "`size` of `rolling`": "worker/operators/src/rolling.rs MAX_SIZE",
    "`size` of `sma` and `twa`": "worker/operators/src/statistics MAX_SIZE",
    "`size` of `oneHot` and `featureHash`": "worker/operators/src/learning MAX_LENGTH",
    "`bufferSize`": "worker/operators/src MAX_BUFFER",
    "Values in a model's `features`": "worker/operators/src/learning MAX_FEATURES",
    "What one call of Python returns": "worker/operators/src/python MAX_MESSAGE",
    "The text of SQL": "database/query/src MAX_SQL",
    "Its words and operators, besides values": "database/query/src MAX_WORDS",
    "Its tables and subqueries": "database/query/src MAX_PARTS",
    "Its operators in one chain": "database/query/src MAX_DEPTH",
    "Dimensions of a list type": "database/query/src MAX_DIMENSIONS",
    "getData's conditions and aggregates": "database/query/src MAX_CONDITIONS",
    "Temporary disk for sorts and groups": "database/query/src MAX_SPILL",
    "A request's body, other than an upload, a test or an import": "gateway/src/routes MAX_BODY",
    "Lists and maps in a body that is JSON5 but not JSON": "gateway/src/routes MAX_JSON5_BRACKETS",
    "Terms in one page": "gateway/src/routes MAX_PAGE",
    "Seconds of a term's `wait`": "gateway/src/routes MAX_WAIT",
    "Lines of a log": "gateway/src LOG_LINES",
    "A file that is given as an input or an expectation": "worker/src/trial MAX_FILE",
    "`--sample`": "worker/src/trial MAX_SAMPLE",
    "`--rows`": "worker/src/trial MAX_ROWS",
    "Rows of a lookup's table": "worker/src/trial TABLE_RECORDS",
    "Seconds for a reader to give its sample": "worker/src/trial PATIENCE",
}


def stated(what):
    number, _, unit = STATED[what].partition(" ")
    return int(number.replace(",", "")) * UNITS[unit]


def in_the_code(source):
    place, pattern = source.split(" ", 1)
    pattern, _, divisor = pattern.partition(" / ")
    if re.fullmatch(r"[A-Z0-9_]+", pattern):
        pattern = rf"const {pattern}: \w+ = (?:Duration::from_secs\()?([\d_ <]+)\)?;"
    files = [ROOT / place] if place.endswith(".rs") else (ROOT / place).rglob("*.rs")
    found = {figure for file in files for figure in re.findall(pattern, file.read_text())}
    assert len(found) == 1, f"{source} is not one figure: has it moved?"
    number, _, shift = found.pop().partition("<<")
    return (int(number) << int(shift or 0)) // int(divisor or 1)


def test_every_row_is_checked():
    assert set(STATED) == {*SOURCES, FILTER_DEPTH}


@pytest.mark.parametrize("what", SOURCES)
def test_the_limit_is_that_of_the_code(what):
    assert stated(what) == in_the_code(SOURCES[what])


def test_a_filter_can_be_nested_that_deep(weir):
    """This limit is what is left of the JSON parser's, so it has no constant."""
    weir.declare(MARKET)
    weir.run()
    server = weir.serve()

    def status(depth):
        condition = [">", "size", 1]
        for _ in range(depth):
            condition = ["not", condition]
        return server.request("/servicegateway/data", {"table": "trades", "filter": [condition]})[0]

    assert (status(stated(FILTER_DEPTH)), status(stated(FILTER_DEPTH) + 10)) == (200, 400)
