"""`weir import` on files as people save them, and on files that it must refuse."""

import bz2
import gzip
import io
import json
import zipfile
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from connectors.fetches import day, instant
from formats.samples import as_arrow, as_parquet, frames, notes
from imports.drafts import Draft, load, load_each, refusal, run, save

from formats import packets

CLEAN = "day,item,price,count\n2026-04-13,Tee,1234.5,1000\n2026-04-03,Café,-0.25,7\n"
TYPES = {"day": "date", "item": "symbol", "price": "float", "count": "long"}
ROWS = [(day("2026-04-13"), "Tee", 1234.5, 1000), (day("2026-04-03"), "Café", -0.25, 7)]
GERMAN = "day;item;price;count\r\n13.04.2026;Tee;1.234,50;1.000\r\n03.04.2026;Café;-0,25;7\r\n"
RECORDS = [dict(zip(TYPES, [str(pa.scalar(row[0], pa.date32())), *row[1:]], strict=True)) for row in ROWS]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)

# Each has the rows of CLEAN. A tuple has the options that it needs too.
SAVED = {
    "clean": CLEAN,
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16 and tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Germany": (GERMAN.encode("cp1252"), "--encoding", "windows-1252"),
    "France": "day;item;price;count\n13/04/2026;Tee;1\u202f234,5;1\u202f000\n03/04/2026;Café;-0,25;7\n",
    "Switzerland": "day;item;price;count\n13.04.2026;Tee;1'234.50;1'000\n3.4.2026;Café;-0.25;7\n",
    "the United States": 'day,item,price,count\n4/13/2026,Tee,"1,234.50","1,000"\n4/3/2026,Café,-0.25,7\n',
    "months' names": CLEAN.replace("2026-04-13", "13-Apr-26").replace("2026-04-03", "3-Apr-26"),
    "kdb+": CLEAN.replace("2026-04-", "2026.04."),
    "a line that names the delimiter": "sep=;\r\n" + GERMAN,
    "a title and empty rows": "Sales,,,\n,,,\n" + CLEAN + ",,,\n\n",
    "a bank's titles": "Konto:;DE12;\n\nVon:;01.04.2026;\nBis:;30.04.2026;\nStand:;1,5 EUR;\n\n"
    + GERMAN.replace("\r", ";\r"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "gzip": gzip.compress(GERMAN.encode()),
    "JSON lines": LINES,
    "a JSON array in UTF-16": json.dumps(RECORDS, indent=2).encode("utf-16"),
    "gzip of JSON": gzip.compress(LINES.encode()),
}

# A file, the columns that it gets, and its rows.
SHAPES = {
    "no header": ("2026-04-13,a,1\n", {"column1": "date", "column2": "symbol", "column3": "long"}, [(20556, "a", 1)]),
    "only a header": ("a,b\n", {"a": "string", "b": "string"}, []),
    "repeated names": ("a,A,a\n1,2,3\n", {"a": "long", "A_2": "long", "a (2)": "long"}, [(1, 2, 3)]),
    "names that YAML would misread": (
        'no,"a: #b","x\ny"\n1,2,3\n',
        dict.fromkeys(["no", "a: #b", "x y"], "long"),
        [(1, 2, 3)],
    ),
    "pandas' own names": (",0,1\n0,1.5,2.5\n", {"column1": "long", "0": "float", "1": "float"}, [(0, 1.5, 2.5)]),
    "years for names": ("x,2025,2026\na,1,2\n", {"x": "symbol", "2025": "long", "2026": "long"}, [("a", 1, 2)]),
    "dates for names": ("x,2026-01-01\na,1\nb,2\n", {"x": "symbol", "2026-01-01": "long"}, [("a", 1), ("b", 2)]),
    "comments": ("# by me, today\n# more\na,b\n1,2\n3,4\n", {"a": "long", "b": "long"}, [(1, 2), (3, 4)]),
    "pandas": (
        ",x,ok\n0,1.0,True\n1,,False\n",
        {"column1": "long", "x": "float", "ok": "boolean"},
        [(0, 1.0, True), (1, None, False)],
    ),
    "R": (
        '"","x","ok"\n"1",1e+05,NA\n"2",NA,TRUE\n',
        {"column1": "long", "x": "float", "ok": "boolean"},
        [(1, 1e5, None), (2, None, True)],
    ),
    "nested JSON": (
        '{"quote": {"bid": 1.5}, "fills": [1, 2], "legs": [{"a":1}], "id": "12"}\n{"quote": null, "id": "13"}\n',
        {"quote_bid": "float", "fills": "list(long)", "legs": "string", "id": "symbol"},
        [(1.5, [1, 2], '[{"a":1}]', "12"), (None, None, None, "13")],
    ),
    "keys that differ in case": ('{"t": 1, "T": 2}\n{"t": 3}\n', {"t": "long", "T_2": "long"}, [(1, 2), (3, None)]),
    "JSON that has no keys": ("[true,false]", {"value": "string"}, [("true",), ("false",)]),
}

MOMENT, GUID = instant("2026-03-02T14:30"), "00112233-4455-6677-8899-aabbccddeeff"
# By a column's name: two values as they are written, its type, and what it then holds. None means the same text.
COLUMNS = {
    "zip": (["02134", "10001"], "symbol", None),
    "phone": (["+4930123", "+4930456"], "symbol", None),
    "card": (["12345678901234567890", "22345678901234567890"], "symbol", None),
    "host": (["192.168.100.200", "10.100.100.100"], "symbol", None),
    "country": (["NA", "US"], "symbol", None),
    "note": (["two words", "one"], "string", None),
    "id": (["9007199254740993", "#N/A"], "long", [9007199254740993, None]),
    "rupees": (['"12,34,567.50"', "null"], "float", [1234567.5, None]),
    "exact": (["9007199254740993", "0.5"], "decimal(38,1)", [Decimal("9007199254740993.0"), Decimal("0.5")]),
    "flag": (["Yes", "no"], "boolean", [True, False]),
    "guid": ([GUID, ""], "guid", [GUID, None]),
    "time": (["2026.03.02D14:30:00.000000001", "2026-03-02 15:30+01:00"], "timestamp", [MOMENT + 1, MOMENT]),
    "clock": (["3/2/2026 2:30 PM", "3/13/2026 12:00 AM"], "timestamp", [MOMENT, instant("2026-03-13")]),
    "until": (["9999-12-31 00:00:00", ""], "datetime", [instant("9999-12-31"), None]),
    "sent_at": (["1772461800123", "1772461800000"], "timestamp", [MOMENT + 123_000_000, MOMENT]),
    "account": (["1772461800", "1772461801"], "long", [1772461800, 1772461801]),
    "due date": (["46083", "46084"], "date", [day("2026-03-02"), day("2026-03-03")]),
    "span": (["0D00:00:01.5", "0Nn"], "timespan", [1_500_000_000, None]),
}


def load_files(weir, subtests, files):
    files = {name: it if isinstance(it, tuple) else (it,) for name, it in files.items()}
    return load_each(weir, subtests, {name: [save(weir, it[0]), *it[1:]] for name, it in files.items()})


def test_each_way_of_saving_gives_the_same_table(weir, subtests):
    drafts = load_files(weir, subtests, SAVED)
    for name, draft in drafts.items():
        with subtests.test(name):
            draft.gave(TYPES, ROWS)
            assert draft.table["timeColumn"] == "day"
    assert "title" in drafts["a title and empty rows"].text and "title" not in drafts["clean"].text
    choices = {"encoding": "windows-1252", "delimiter": ";", "header": "first", "decimal": "comma"}
    assert drafts["Germany"].nodes["decodeCsv"] == choices
    assert drafts["Germany"].table["columns"][0]["format"] == "dayFirst"


def test_headers_and_shapes(weir, subtests):
    drafts = load_files(weir, subtests, {name: case[0] for name, case in SHAPES.items()})
    for name, draft in drafts.items():
        with subtests.test(name):
            draft.gave(*SHAPES[name][1:])
    assert "timeColumn" not in drafts["pandas"].table


def test_each_type_holds_its_values_exactly(weir, subtests):
    lines = [COLUMNS, *zip(*(case[0] for case in COLUMNS.values()), strict=True)]
    draft = load(weir, save(weir, "".join(",".join(line) + "\n" for line in lines)))
    stored = dict(zip(COLUMNS, zip(*sorted(draft.stored(), key=lambda row: row[0]), strict=True), strict=True))
    for name, (texts, kind, values) in COLUMNS.items():
        with subtests.test(name):
            assert (draft.types[name], list(stored[name])) == (kind, values or texts)
    assert draft.table["timeColumn"] == "time"


def test_formats_that_have_types(weir, subtests):
    table = pa.table({"at": [datetime(2026, 3, 2, 14, 30, tzinfo=UTC)], "id": ["12"], "cost": [Decimal("1.50")]})
    at = {"type": "long", "logicalType": "timestamp-micros"}
    cost = {"type": "bytes", "logicalType": "decimal", "precision": 3, "scale": 2}
    fields = [{"name": "at", "type": at}, {"name": "id", "type": "string"}, {"name": "cost", "type": cost}]
    fastavro.writer(avro := io.BytesIO(), {"type": "record", "name": "Row", "fields": fields}, table.to_pylist())
    files = {
        "Parquet": as_parquet(table),
        "an Arrow file": as_arrow(table, new=pa.ipc.new_file),
        "gzip of an Arrow stream": gzip.compress(as_arrow(table)),
        "Avro": avro.getvalue(),
    }
    for name, draft in load_files(weir, subtests, files).items():
        with subtests.test(name):
            # Avro's numbers are typed by their values.
            assert repr(draft.stored()) == repr([(MOMENT, "12", 1.5 if name == "Avro" else Decimal("1.50"))])
            assert draft.table["timeColumn"] == "at"


def test_a_packet_capture(weir):
    draft = load(weir, save(weir, packets.pcap(frames(notes([1, 2])))))
    rows = [dict(zip(draft.types, row, strict=True)) for row in draft.stored()]
    assert sorted((row["tcpSeq"], row["payload"]) for row in rows) == notes([1, 2])
    assert draft.table["timeColumn"] == "time"


def test_globs_and_folders(weir):
    files = {"0.csv": "", "00.csv": "a,b\n", "1.csv": "a,b\n1,2\n", "2.csv": "B,A\n4,3\n"}
    for name, text in files.items():
        save(weir, text, f"sales/{name}")
    drafts = Draft(weir, weir.folder / "sales/*.csv"), Draft(weir, weir.folder / "sales", "--table", "whole")
    run(weir, *drafts)
    for draft in drafts:
        draft.gave({"a": "long", "b": "long"}, [(1, 2), (3, 4)])
    assert drafts[0].table["name"] == "sales"
    assert Draft(weir, weir.folder / "sales", "--watch").nodes["readFiles"]["watch"] is True


def test_odd_file_names(weir, monkeypatch):
    names = [
        "Q1 Sales.CSV",
        "2026.csv",
        "x[1].csv",
        "set {a,b}.csv",
        "数据.csv",
        "select all.csv",
        'it\'s #"1".csv',
        "n" * 200,
    ]
    (weir.folder / "in [1]").mkdir()
    monkeypatch.chdir(weir.folder / "in [1]")
    drafts = [Draft(weir, save(weir, f"id\n{place}\n", f"in [1]/{name}").name) for place, name in enumerate(names)]
    monkeypatch.undo()
    run(weir, *drafts)
    assert [draft.stored() for draft in drafts] == [[(place,)] for place in range(len(names))]
    assert drafts[0].table["name"] == "q1_sales"


def test_what_is_ambiguous_takes_an_option(weir, subtests):
    dates, numbers = "a\n03/04/2026\n", "a;b\n1,234;x\n"
    assert all(words in refusal(weir, save(weir, dates)) for words in ("`a`", "`03/04/2026`", "--dates dayFirst"))
    assert all(words in refusal(weir, save(weir, numbers)) for words in ("`a`", "`1,234`", "--decimal comma"))
    cases = {
        (dates, "--dates", "dayFirst"): [(day("2026-04-03"),)],
        (dates, "--dates", "monthFirst"): [(day("2026-03-04"),)],
        (numbers, "--decimal", "comma"): [(1.234, "x")],
        (numbers, "--decimal", "point"): [(1234, "x")],
        ("price\n1,5\n", "--delimiter", ";"): [(1.5,)],
        ("a b\n1 2\n", "--delimiter", " "): [(1, 2)],
        ("Ann,Oslo\n", "--header", "never"): [("Ann", "Oslo")],
        ("1,2\n3,4\n", "--header", "first"): [(3, 4)],
    }
    for case, draft in load_files(weir, subtests, {case: case for case in cases}).items():
        assert draft.stored() == cases[case], case


def workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return content.getvalue()


REFUSED = {
    "binary": (bytes(range(256)), ["is binary"]),
    "xlsx": (workbook(), ["workbook", "save the sheet as CSV"]),
    "xls": (bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600), ["workbook", "save the sheet as CSV"]),
    "bzip2": (bz2.compress(CLEAN.encode()), ["bzip2", "decompress"]),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], ["cut short"]),
    "a web page": ("<!DOCTYPE html><table>", ["web page"]),
    "another encoding": (GERMAN.encode("cp1252"), ["line 3", "--encoding"]),
    "a short row": ("a,b,c\n1,2,3\n4,5\n6,7,8\n", ["line 3", "2 fields, not 3", "--reject"]),
    "a long row": ("a,b\n1,2\n3,4,5\n6,7\n", ["line 3", "3 fields, not 2"]),
    "no last name": ("a,b,\n1,2,3\n4,5,6\n", ["ambiguous", "name them all"]),
    "one column of decimal commas": ("price\n1,5\n2,25\n", ["ambiguous", "--delimiter ';'"]),
    "an open quote": ('a,b\n1,"x\n2,y\n', ["line 2", "never closed"]),
    "a long line": ("a,b\n1," + "x" * (17 << 20) + "\n", ["line 2", "16 MiB"]),
    "deep nesting": ('{"a":' * 200 + "1" + "}" * 200, ["line 1", "128"]),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_says_what_the_file_is(weir, case):
    content, phrases = REFUSED[case]
    message = refusal(weir, save(weir, content, "given.csv"))
    assert all(words in message for words in ["given.csv", *phrases]) and len(message) < 500, message
    assert not weir.data.exists()


@pytest.mark.parametrize("content", ["", "\ufeff\r\n \n"])
def test_an_empty_file_is_refused(weir, content):
    assert "is empty, so it shows no columns; import a file that has a header" in refusal(weir, save(weir, content))


def test_uneven_rows_can_be_set_aside(weir):
    load(weir, save(weir, "a,b\n1,2\n3\n4,5,6\n7,8\n"), "--reject").gave({"a": "long", "b": "long"}, [(1, 2), (7, 8)])
    assert weir.column("SELECT line FROM _rejected ORDER BY line") == [3, 4]


def test_a_value_past_the_sample_that_breaks_its_type_is_a_bad_record(weir):
    path = save(weir, "size,pad\n" + f"1,{'x' * 200}\n" * 6000 + "1.5,x\nmany,x\n2,x\n")
    strict = Draft(weir, path, "--table", "strict")
    assert strict.types["size"] == "long"
    assert "line 6002, column `size`: `1.5` is not a long" in run(weir, strict, status=1).stderr

    assert sorted(size for size, _ in load(weir, path, "--reject").stored()) == [1] * 6000 + [2]
    assert weir.column("SELECT value FROM _rejected ORDER BY line") == ["1.5", "many"]


def test_the_whole_first_mib_counts(weir):
    row = f"1,{'x' * 197}\n"
    assert Draft(weir, save(weir, "size,pad\n" + row * 5200 + "1.5,x\n" + row * 5000)).types["size"] == "float"
