"""`weir import` from SQL servers, buckets and URLs, none of whose passwords may be printed."""

import base64
import gzip
from decimal import Decimal
from urllib.parse import quote

import pyarrow as pa
import pytest
from connectors.fetches import day, instant
from connectors.postgres_server import server
from formats.samples import as_parquet
from harness import sql_server
from harness.minio import SECRET_KEY, free_port
from harness.postgres import PASSWORD, USER
from harness.web import Reply
from imports.drafts import Draft, load, load_each, refusal, run
from imports.trials import DECODE, READ, SCHEMA, declare, trial
from servers.stores import KEYS, Bucket

__all__ = ["server"]

PRICES = "time,sym,price,volume\n2026.03.02D14:30:00.000000001,AAPL,187.25,100\n2026.03.03D09:00:00,MSFT,402,5\n"
TYPES = {"time": "timestamp", "sym": "symbol", "price": "float", "volume": "long"}
STORED = [(instant("2026-03-02T14:30") + 1, "AAPL", 187.25, 100), (instant("2026-03-03T09:00"), "MSFT", 402.0, 5)]
PLANTED = "hunter2"
GUID = "00112233-4455-6677-8899-aabbccddeeff"


@pytest.fixture(scope="module")
def cars(server):
    server.sql("""CREATE TABLE cars ("Year" date, "Name" text, "Miles_per_Gallon" float8, "Cylinders" int);
        INSERT INTO cars VALUES ('1970-01-01', 'ford torino', 17, 8), ('1982-01-01', 'vw pickup', NULL, 4)""")
    return server


def gave_cars(draft):
    types = {"Year": "date", "Name": "string", "Miles_per_Gallon": "float", "Cylinders": "int"}
    draft.gave(types, [(0, "ford torino", 17.0, 8), (day("1982-01-01"), "vw pickup", None, 4)])
    assert (draft.table["name"], draft.table["timeColumn"]) == ("cars", "Year")
    assert PASSWORD not in draft.output


def test_a_query_of_postgres(weir, cars):
    draft = load(weir, cars.url(), "--query", "select * from cars")
    gave_cars(draft)
    secret = weir.data / "secrets" / draft.nodes["readPostgres"]["secretRef"]["name"] / "password"
    assert secret.read_text() == PASSWORD and secret.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("place", ["query", "environment", "secret"])
def test_other_places_for_the_password(weir, cars, place):
    url, options = f"postgres://{USER}@127.0.0.1:{cars.port}/postgres", []
    if place == "query":
        url += f"?password={PASSWORD}"
    elif place == "environment":
        weir.env["PGPASSWORD"] = PASSWORD
    else:
        weir.secret("mine", password=PASSWORD)
        options = ["--secret", "mine"]
    gave_cars(load(weir, url, "--table", "cars", *options))


def test_postgres_states_its_types(weir, server):
    columns = {
        "zip": ("'02134'::text", "string", "02134"),
        "cost": ("1.5::numeric(8,2)", "decimal(8,2)", Decimal("1.50")),
        "big": ("9007199254740993", "long", 9007199254740993),
        "flag": ("true", "boolean", True),
        "id": (f"'{GUID}'::uuid", "guid", GUID),
        "at": ("'9999-12-31 00:00+00'::timestamptz", "datetime", instant("9999-12-31")),
        "fills": ("ARRAY[1, 2]", "list(int)", [1, 2]),
        "extra": ("'{}'::jsonb", "string", "{}"),
        "raw": ("'\\x00ff'::bytea", "binary", b"\0\xff"),
    }
    query = "SELECT " + ", ".join(f'{it[0]} AS "{name}"' for name, it in columns.items()) + ";"
    draft = load(weir, server.url(), "--query", query)
    draft.gave({name: it[1] for name, it in columns.items()}, [tuple(it[2] for it in columns.values())])


def test_two_columns_of_one_name_are_refused(weir, server):
    message = refusal(weir, server.url(), "--query", "SELECT 1 AS id, 2 AS id")
    assert "`id`" in message and "AS" in message


def test_what_postgres_refuses(weir, cars):
    assert "authentication failed" in refusal(weir, cars.url().replace(PASSWORD, PLANTED), "--table", "cars")
    assert '"vans" does not exist' in refusal(weir, cars.url(), "--table", "vans")
    assert "--query" in refusal(weir, cars.url())


def test_a_statement_that_would_write_changes_nothing(weir, cars):
    run(weir, Draft(weir, cars.url(), "--query", "DELETE FROM cars RETURNING *"), status=1)
    assert cars.sql("SELECT count(*) FROM cars") == [(2,)]


def test_a_test_writes_nothing_to_postgres(weir, server):
    server.sql("CREATE TABLE trades (time timestamptz, sym text, price float8, size int8)")
    weir.secret("postgres", password=PASSWORD)
    declare(weir, READ, DECODE, SCHEMA, {"name": "copy", "writePostgres": {**server.access(), "table": "trades"}})
    assert trial(weir)["copy"]["count"] == 4
    assert server.sql("SELECT count(*), to_regclass('weir_markers') FROM trades") == [(0, None)]


@pytest.fixture
def tds():
    yield from sql_server.SqlServer().serving()


def test_a_query_of_sql_server(weir, tds):
    columns = {"at": "datetime2(3)", "code": "nvarchar(10)", "cost": "decimal(9,2)", "flag": "bit", "ratio": "float"}
    row = ("2026-03-02 14:30:00.123", "12", "1.50", True, 2.0)
    tds.on("SELECT * FROM orders", sql_server.Result(columns, [row]))
    url = f"sqlserver://{sql_server.USER}:{quote(sql_server.PASSWORD)}@{tds.address}/market"
    draft = load(weir, url, "--table", "orders")

    assert draft.stored() == [(instant("2026-03-02T14:30:00.123"), "12", Decimal("1.50"), True, 2.0)]
    assert "tds-t" not in draft.output


def test_files_in_a_bucket(weir, minio, subtests):
    bucket = Bucket(weir, minio)
    weir.env |= KEYS
    options = ["--endpoint", minio.endpoint, "--set", "region=us-east-1"]
    draft = load(weir, bucket.upload("pricedata.csv", PRICES), *options)
    draft.gave(TYPES, STORED)
    assert (draft.table["name"], draft.table["timeColumn"]) == ("pricedata", "time")
    assert SECRET_KEY not in draft.output

    weir.env = {name: value for name, value in weir.env.items() if name not in KEYS}
    for name in ("a", "b"):
        bucket.write(f"{name}.csv.gz", gzip.compress(PRICES.encode()))
    bucket.write("ids.parquet", as_parquet(pa.table({"id": [1, 2]})))
    sources = {name: [f"{bucket.url}/{name}", *options, "--secret", "minio"] for name in ("*.gz", "ids.parquet")}
    drafts = load_each(weir, subtests, sources)
    drafts["*.gz"].gave(TYPES, 2 * STORED)
    drafts["ids.parquet"].gave({"id": "long"}, [(1,), (2,)])
    assert "absent.csv" in refusal(weir, f"{bucket.url}/absent.csv", *options, "--secret", "minio")


def test_urls(weir, web, subtests):
    basic = "Basic " + base64.b64encode(f"me:{PLANTED}/@".encode()).decode()

    def guarded(is_allowed):
        return lambda request: Reply(PRICES.encode()) if is_allowed(request) else Reply(status=401)

    sources = {
        "plain": web.on("/plain.csv", guarded(lambda it: it.query == {"day": "2"})) + "?day=2",
        "gzip": web.on("/prices.csv.gz", Reply(gzip.compress(PRICES.encode()))),
        "login": web.on("/login", guarded(lambda it: it.headers.get("authorization") == basic)),
        "query": web.on("/query", guarded(lambda it: it.query == {"day": "2", "apiKey": PLANTED})),
    }
    sources["login"] = sources["login"].replace("://", f"://me:{PLANTED}%2F%40@")
    sources["fragment"] = f"{sources['plain']}#access_token={PLANTED}"
    sources["query"] += f"?day=2&apiKey={PLANTED}"
    for name, draft in load_each(weir, subtests, {name: [url] for name, url in sources.items()}).items():
        with subtests.test(name):
            draft.gave(TYPES, STORED)
            assert PLANTED not in draft.output
    assert "404" in refusal(weir, web.url("/absent"))
    assert Draft(weir, sources["plain"]).table["name"] == "plain"


@pytest.mark.parametrize(
    "source",
    [
        "http://me:{password}@{address}/a.csv",
        "http://{address}/a.csv?token={password}",
        "postgres://me:{password}@{address}/db",
        "postgres://me:{password}/x#y@{address}/db",
        "postgres://{address}/db?user=me&password={password}",
        "sqlserver://me:{password}@{address}/db",
        "sqlserver://{address};user=me;password={password}",
        "kafka://me:{password}@{address}",
        "mysql://me:{password}@{address}/db",
        "jdbc:postgresql://{address}/db?password={password}",
        "host=127.0.0.1 user=me password={password}",
        "Server=127.0.0.1;User Id=me;Password={password}",
        "s3://key:{password}@bucket/a.csv",
        "s3://key:{password}/more@bucket/a.csv",
    ],
)
def test_no_error_repeats_a_password(weir, source):
    address = f"127.0.0.1:{free_port()}"
    options = ["--endpoint", f"http://{address}"] if source.startswith("s3") else ["--table", "prices"]
    assert PLANTED not in refusal(weir, source.format(password=PLANTED, address=address), *options)
