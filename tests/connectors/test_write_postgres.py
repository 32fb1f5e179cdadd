"""`writePostgres`: values, names and options."""

import csv
import io
import re
import subprocess
from itertools import count

from connectors.postgres_server import postgres, server
from harness.weir import pipeline

__all__ = ["postgres", "server"]

GUID = "00112233-4455-6677-8899-aabbccddeeff"
# A column's type and its value in CSV; then PostgreSQL's type, and how it spells the value if not in the same way.
EXACT = [
    ("boolean", "true", "boolean"),
    ("byte", "10", "smallint", "16"),
    ("short", "-32768", "smallint"),
    ("int", "-2147483648", "float8"),
    ("long", "9223372036854775807", "bigint"),
    ("long", "7", "numeric(5,2)", "7.00"),
    ("real", "0.1", "real"),
    *(("float", it, "float8") for it in ("0.30000000000000004", "NaN", "-Infinity", "-0", "5e-324")),
    ("float", "1e20", "numeric", "1" + "0" * 20),
    ("decimal(38,10)", "-" + "9" * 28 + "." + "9" * 10, "numeric(38,10)"),
    ("decimal(5,2)", "-0.05", "price"),
    ("char", ",", "char(1)"),
    ("symbol", "ok", "mood"),
    *(("string", it, "text") for it in ("", ' é\r\n"\\,😀 ', "\\.", "a\n\\.\nb", "\\N", "NULL")),
    ("string", '{"a": 1.10}', "jsonb"),
    ("string", "[1,6)", "int4range"),
    ("guid", GUID, "uuid"),
    ("binary", "a\\\0", "bytea", "\\x615c00"),
    ("timestamp", "2026-03-02T14:30:00.123456+05:45", "timestamptz", "2026-03-02 08:45:00.123456+00"),
    ("timestamp", "1969-12-31 23:59:59.999", "timestamp(3)"),
    ("timestamp", "2026-03-02T14:30:00.123456789Z", "text"),
    ("datetime", "0001-01-01 00:00:00", "timestamp"),
    ("date", "0001-02-03", "date"),
    ("date", "2026-03-02", "timestamptz", "2026-03-02 00:00:00+00"),
    ("month", "2026-03", "date", "2026-03-01"),
    ("timespan", "-1D02:00:00.000001", "interval", "-26:00:00.000001"),
    ("timespan", "106751D23:47:16.854775", "interval", "2562047:47:16.854775"),
    ("timespan", "24:00:00", "time"),
    ("minute", "14:30", "time(0)", "14:30:00"),
    ("second", "14:30:01", "interval"),
    ("time", "14:30:01.5", "time"),
    ("list(long)", "[1, null]", "bigint[]", "{1,NULL}"),
    ("list(long)", "[]", "bigint[]", "{}"),
    ("list(long)", "[1, null]", "jsonb"),
    ("list(byte)", "10 ff", "smallint[]", "{16,255}"),
    ("list(float)", "0.1 NaN", "float8[]", "{0.1,NaN}"),
    ("list(string)", r'["a\"\\", "", "NULL", null, " {,"]', "text[]", r'{"a\"\\","","NULL",NULL," {,"}'),
    ("list(binary)", '["a"]', "bytea[]", r'{"\\x61"}'),
    ("list(timestamp)", '["2026-03-02T14:30Z"]', "timestamptz[]", '{"2026-03-02 14:30:00+00"}'),
    ("list(timespan)", '["26:00:00"]', "interval[]", "{26:00:00}"),
]
ROUNDING = [
    *(("float", it) for it in ("real", "numeric(10,2)", "bigint", "price")),
    *(("decimal(10,3)", it) for it in ("numeric(10,2)", "float8", "money", "integer")),
    *(("long", it) for it in ("float8", "numeric(5,-2)")),
    *(("string", it) for it in ("numeric(10,2)", "numeric(10,2)[]", "name", '"char"')),
    ("int", "real"),
    ("timestamp", "date"),
    ("timespan", "interval day"),
    ("list(float)", "real[]"),
    ("list(float)", "price[]"),
]
UNFIT = [
    ("timestamp", "2026-03-02T14:30:00.000000001Z", "timestamptz", "is finer"),
    ("timestamp", "2026-03-02T14:30:00.5Z", "timestamp(0)", "is finer"),
    ("timespan", "00:00:00.0001", "interval(3)", "is finer"),
    ("list(timespan)", '["00:00:00.000000001"]', "interval[]", "is finer"),
    *(("timespan", it, "time", "is no time of day") for it in ("-01:00:00", "25:00:00")),
    ("string", "a\0b", "text", "has a NUL"),
]
numbers = count()


def writing(weir, postgres, table, types, rows, watch=False, **options):
    """The nodes of a unit that reads these rows from CSV."""
    name, text = f"u{next(numbers)}", io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([types, *rows])
    weir.land(f"{name}/0.csv", text.getvalue().replace('"<null>"', ""))
    return [
        {"name": name, "readFiles": {"paths": [name], "watch": watch}},
        {"name": f"{name}-csv", "decodeCsv": {"columns": [{"name": it, "type": types[it]} for it in types]}},
        {"name": f"{name}-write", "writePostgres": {**postgres.access(), "table": table, **options}},
    ]


def failures(weir, *units):
    """Runs the units, and gives each one's message, or nothing."""
    weir.declare(pipeline(*units))
    done = subprocess.run(weir.argv("run", weir.manifest), env=weir.env, capture_output=True, text=True, timeout=120)
    found = dict(re.findall(r"^error: \S*\b(u\d+) failed: (.*)$", done.stderr, re.MULTILINE))
    assert done.returncode == bool(found), done.stderr
    return [found.get(unit[0]["name"], "") for unit in units]


def test_every_type_arrives_exactly_or_as_null(weir, postgres):
    postgres.sql("CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(8, 2)")
    types = {"id": "long"} | {f"c{n}": case[0] for n, case in enumerate(EXACT)}
    rows = [[1, *(case[1] for case in EXACT)], [2, *["<null>"] * len(EXACT)]]
    for name in ("added", "upserted"):
        postgres.sql(f"CREATE TABLE {name} (id int UNIQUE, {', '.join(f'c{n} {it[2]}' for n, it in enumerate(EXACT))})")
    upserting = writing(weir, postgres, "upserted", types, rows, upsertKey=["id"])

    assert failures(weir, writing(weir, postgres, "added", types, rows), upserting) == ["", ""]

    with postgres.connect() as connection:
        connection.execute("SET timezone = UTC; SET extra_float_digits = 1; SET bytea_output = hex")
        for name in ("added", "upserted"):
            spelt = ", ".join(f"c{n}::text" for n in range(len(EXACT)))
            values, nulls = connection.execute(f"SELECT {spelt} FROM {name} ORDER BY id").fetchall()
            assert list(values) == [case[3] if len(case) > 3 else case[1] for case in EXACT]
            assert set(nulls) == {None}


def test_nothing_is_rounded(weir, postgres):
    cases = [(ours, "<null>", theirs, f"cannot be trusted to keep a {ours}") for ours, theirs in ROUNDING] + UNFIT
    tables = "".join(f"CREATE TABLE t{n} (v {case[2]});" for n, case in enumerate(cases))
    postgres.sql(f"CREATE DOMAIN price AS numeric(8, 2); {tables}")
    units = [writing(weir, postgres, f"t{n}", {"v": case[0]}, [[case[1]]]) for n, case in enumerate(cases)]

    for failure, case in zip(failures(weir, *units), cases, strict=True):
        assert case[3] in failure and "`v`" in failure, case

    assert postgres.sql("TABLE weir_markers") == []
    weir.land(f"{units[-1][0]['name']}/0.csv", "v\nmended\n")
    assert failures(weir, units[-1]) == [""] and postgres.sql(f"TABLE t{len(cases) - 1}") == [("mended",)]


def test_names_may_be_odd_and_other_columns_get_their_defaults(weir, postgres):
    table = '"Odd. Schema"."a ""b""; --"'
    postgres.sql(f"""CREATE SCHEMA "Odd. Schema"; CREATE TABLE lone (v text); CREATE TABLE {table} (
        n int GENERATED ALWAYS AS IDENTITY,
        "select" int, "a""b, c" int, trade_id int UNIQUE, note text DEFAULT 'none')""")
    types = {"tradeId": "long", "select": "long", 'A"b, c': "long"}
    units = [writing(weir, postgres, table, types, [[1, 2, 3]], upsertKey=["tradeId"])]
    units += [writing(weir, postgres, "PUBLIC.Lone", {"v": "string"}, [["\\."], ["after"]])]

    assert failures(weir, *units) == ["", ""]

    assert postgres.sql(f"TABLE {table}") == [(1, 2, 3, 1, "none")]
    assert postgres.sql("TABLE lone") == [("\\.",), ("after",)]
    marked = postgres.sql('SELECT target, unit FROM "Odd. Schema".weir_markers')
    assert marked == [(table, f"default/ingest.{units[0][0]['name']}")]


def test_two_writers_that_spell_one_table_differently_both_write(weir, postgres):
    postgres.sql("CREATE TABLE t (id int)")
    unit = writing(weir, postgres, "t", {"id": "long"}, [[1]])
    again = {"name": "again", "inputs": [unit[1]["name"]], "writePostgres": {**postgres.access(), "table": "public.t"}}

    assert failures(weir, [*unit, again]) == [""]

    assert postgres.sql("TABLE t") == [(1,), (1,)]


def test_an_upsert_keeps_the_last_row_of_each_key(weir, postgres):
    postgres.sql("""CREATE TABLE excluded (a int, b int, v int, kept text, UNIQUE (b, a));
        CREATE TABLE alike (a int, b int, v int, UNIQUE NULLS NOT DISTINCT (a, b) INCLUDE (v));
        CREATE TABLE keys (a int PRIMARY KEY); INSERT INTO excluded VALUES (1, 1, 0, 'old')""")
    types, key = dict.fromkeys("abv", "long"), {"upsertKey": ["a", "b"]}
    rows = [[1, 1, 1], [1, 2, 2], [1, 1, 3], [1, "<null>", 4], [1, "<null>", 5], [1, 2, "<null>"]]
    units = [writing(weir, postgres, table, types, rows, **key) for table in ("excluded", "alike")]
    units += [writing(weir, postgres, "keys", {"a": "long"}, [[1], [2], [1]], upsertKey=["a"])]

    assert failures(weir, *units) == [""] * 3

    expected = [(1, 1, 3, "old"), (1, 2, None, None), (1, None, 4, None), (1, None, 5, None)]
    assert postgres.sql("TABLE excluded ORDER BY b, v") == expected
    assert postgres.sql("TABLE alike ORDER BY b") == [(1, 1, 3), (1, 2, None), (1, None, 5)]
    assert postgres.sql("TABLE keys ORDER BY a") == [(1,), (2,)]


def test_a_table_that_will_not_do_is_found_out_at_the_start(weir, postgres):
    postgres.sql("""CREATE TABLE t (id int); CREATE SCHEMA shut; CREATE TABLE shut.t (id int);
        CREATE ROLE clerk LOGIN PASSWORD 'pw'; GRANT USAGE ON SCHEMA public, shut TO clerk;
        GRANT CREATE ON SCHEMA public TO clerk; CREATE TABLE slot (id int); GRANT INSERT ON slot, shut.t TO clerk""")
    weir.secret("clerk", username="clerk", password="pw")
    clerk, types = {"username": None, "secretRef": {"name": "clerk"}}, {"id": "long"}
    # This one may only insert, which is enough. It makes the markers' table.
    allowed = writing(weir, postgres, "slot", types, [[1]], **clerk)
    assert failures(weir, allowed) == [""]
    cases = [
        (writing(weir, postgres, "none", types, []), "table none of PostgreSQL at"),
        (writing(weir, postgres, "t", {"idd": "long"}, []), "has no column `idd`"),
        (writing(weir, postgres, "public.t", types, [], upsertKey=["id"]), "no unique or exclusion constraint"),
        (writing(weir, postgres, '"t"', types, [], **clerk), "permission denied for table t"),
        (writing(weir, postgres, "shut.t", types, [], **clerk), "cannot make shut.weir_markers"),
    ]

    for failure, (_, words) in zip(failures(weir, allowed, *(unit for unit, _ in cases))[1:], cases, strict=True):
        assert words in failure

    assert postgres.sql("TABLE slot") == [(1,)]
