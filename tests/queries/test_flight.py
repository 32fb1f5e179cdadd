"""Flight SQL through ADBC, on the REST API's port."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest
from adbc_driver_flightsql import DatabaseOptions, dbapi
from harness.weir import TOKEN
from queries.client import arrow
from queries.shop import COLUMNS, IDS


def connect(server, token=TOKEN, **headers):
    options = {DatabaseOptions.RPC_CALL_HEADER_PREFIX.value + f"weir-{key}": value for key, value in headers.items()}
    if token:
        options[DatabaseOptions.AUTHORIZATION_HEADER.value] = f"Bearer {token}"
    return dbapi.connect(server.url.replace("http://", "grpc://"), db_kwargs=options, autocommit=True)


def fetch(server, query, params=None, **options):
    with connect(server, **options) as connection, connection.cursor() as cursor:
        cursor.execute(query, params)
        return cursor.fetch_arrow_table()


@pytest.mark.parametrize(
    "query", ["SELECT * FROM sales ORDER BY id", "SELECT * FROM sales WHERE id < 0", "FROM range(300000)"]
)
def test_the_answer_is_that_of_the_rest_api(shop, query):
    assert fetch(shop, query, database="db") == arrow(shop, "sql", {"query": query, "database": "db"})


@pytest.mark.parametrize(
    ("condition", "params", "ids"),
    [
        ("item = $1 AND id > $2", ["tea", 1], IDS[2:]),
        ("item = $1", ["x' OR '1' = '1"], []),
        ("time > $1", [datetime(2026, 3, 2, 12, tzinfo=UTC)], IDS[2:]),
        ("price < $1 AND $2 IS NULL", [0.5, None], [2]),
    ],
)
def test_parameters_are_bound(shop, condition, params, ids):
    assert fetch(shop, f"SELECT id FROM sales WHERE {condition} ORDER BY id", params)["id"].to_pylist() == ids


def test_the_catalog_lists_databases_tables_and_columns(shop):
    with connect(shop) as connection:
        (catalog,) = connection.adbc_get_objects().read_all().to_pylist()
        assert connection.adbc_get_table_schema("sales").names == list(COLUMNS)
        assert connection.adbc_get_info()["vendor_name"] == "Weir"

    assert {
        (schema["db_schema_name"], table["table_name"]): [column["column_name"] for column in table["table_columns"]]
        for schema in catalog["catalog_db_schemas"]
        for table in schema["db_schema_tables"]
    } == {("db", "sales"): list(COLUMNS), ("office", "wages"): ["amount"]}
    assert fetch(shop, f"FROM {catalog['catalog_name']}.office.wages").to_pylist() == [{"amount": 424242}]


@pytest.mark.parametrize("token", ["wrong", None])
def test_a_wrong_token_is_refused(shop, token):
    with pytest.raises(dbapi.Error, match=r"(?i)unauthenticated"):
        fetch(shop, "FROM sales", token=token)
    with pytest.raises(dbapi.Error, match=r"(?i)unauthenticated"), connect(shop, token) as connection:
        connection.adbc_get_objects().read_all()


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("SELECT colour FROM sales", "colour"),
        ("DELETE FROM sales", "only read"),
        ("SELECT value, 1 / (400000 - value) AS x FROM range(500000)", "zero"),
    ],
)
def test_a_failure_reaches_the_client(shop, query, named):
    with pytest.raises((dbapi.Error, pa.ArrowException), match=named):
        fetch(shop, query, database="db")
