"""The import wizard, from real servers."""

import json
import re

import pytest
from confluent_kafka import Producer
from console.driver import expect, stored
from harness.kafka import Kafka
from harness.minio import ACCESS_KEY, SECRET_KEY, Minio, eventually
from harness.postgres import PASSWORD, USER, Postgres
from harness.weir import database, table

PRICES = "time,sym,price,volume\n" + "".join(
    f"2026-03-02T09:30:{n:02}Z,{'ABC'[n % 3] * 3},{n}.5,{n * 100}\n" for n in range(40)
)


@pytest.fixture
def minio(tmp_path):
    yield from Minio(tmp_path / "minio").serving()


@pytest.fixture
def kafka(tmp_path):
    yield from Kafka(tmp_path / "kafka").serving()


@pytest.fixture
def postgres():
    yield from Postgres().serving()


def sample(ui, source, options):
    ui.click("Import data", source)
    ui.fill(options)
    ui.click("Read a sample")


def name_and(ui, action, table, database="market"):
    """From the schema's step to the end."""
    expect(ui.role("region", "Schema")).to_be_visible()
    ui.click("Next")
    ui.fill({"Database": database, "Table": table})
    ui.inspect("wizard-writer")
    ui.click("Next")
    ui.fill({"Pipeline name": "imported", "Package": "trial"})
    ui.inspect("wizard-name")
    ui.click(action)


def test_from_s3_into_the_builder(weir, start, minio):
    minio.s3.create_bucket(Bucket="prices")
    minio.s3.put_object(Bucket="prices", Key="monday.csv", Body=PRICES.encode())
    weir.secret("minio", AWS_ACCESS_KEY_ID=ACCESS_KEY, AWS_SECRET_ACCESS_KEY=SECRET_KEY)
    server, ui = start()
    answers = []
    ui.page.on("response", lambda answer: "/api/v1/import" in answer.url and answers.append(answer))
    ui.click("Import")
    ui.sees("Where is the data?")
    ui.inspect("wizard-empty")
    ui.click("Amazon S3")
    ui.fill({"Paths": "s3://prices/*.csv", "Endpoint": minio.endpoint, "Secret": "absent"})
    ui.click("Read a sample")
    expect(ui.role("alert")).to_contain_text("absent")
    ui.inspect("wizard-failing")
    ui.fill({"Secret": "minio"})
    ui.click("Read a sample")
    expect(ui.row("Rows", 2)).to_have_text([re.compile("^2026-03-02T09:30:01"), "BBB", "1.5", "100"])
    assert answers and all(SECRET_KEY not in answer.text() for answer in answers)

    ui.click("Next")
    expect(ui.field("Format")).to_have_value("decodeCsv")
    ui.fill({"Delimiter": ";"})
    expect(ui.row("Rows", 2)).to_have_count(1)
    ui.fill({"Delimiter": ","})
    expect(ui.row("Rows", 2)).to_have_count(4)
    ui.inspect("wizard-decoder")

    ui.click("Next")
    ui.fill({"Name of column 2": "ticker", "Type of column 3": "long"})
    expect(ui.role("alert")).to_contain_text("price")
    ui.fill({"Type of column 3": "float"})
    expect(ui.role("alert")).to_be_hidden()
    expect(ui.role("table", "Rows")).to_contain_text("ticker")
    ui.inspect("wizard-schema")

    ui.page.reload()
    name_and(ui, "Open in builder", "prices")
    expect(ui.page.locator(".react-flow__node")).to_have_count(3)
    assert stored(server, "imported")["spec"]["suspend"]
    assert stored(server, "market", "Database")["metadata"]["labels"] == {"weir.dev/package": "trial"}
    ui.click("Deploy")
    expect(ui.term(0)).to_contain_text("Finished")
    expect(ui.query("SELECT count(*), max(ticker) FROM prices")).to_have_text(["40", "CCC"])


def test_from_kafka(weir, start, kafka):
    producer = Producer({"bootstrap.servers": kafka.address})
    kafka.create_topic("trades")
    for number in range(30):
        producer.produce("trades", json.dumps({"time": "2026-03-02T09:30:00Z", "ticker": "AAA", "size": number}))
    assert producer.flush(60) == 0
    _, ui = start()
    sample(ui, "Kafka", {"Brokers": kafka.address, "Topic": "trades"})
    expect(ui.row("Rows", 1)).to_contain_text(["AAA"])
    ui.click("Next")
    expect(ui.field("Format")).to_have_value("decodeJson")
    ui.click("Next")
    name_and(ui, "Deploy", "trades")
    expect(ui.role("region", "Graph")).to_contain_text("lag 0")
    ui.click("Roll term 0")
    expect(ui.term(0)).to_contain_text("Finished")
    assert weir.column("SELECT sum(size) FROM trades") == [sum(range(30))]


def test_from_postgres_into_a_database_that_exists(weir, start, postgres):
    postgres.sql(
        "CREATE TABLE cars AS SELECT date '1970-01-01' + n AS built, 'car ' || n AS name FROM generate_series(1, 7) n"
    )
    weir.secret("postgres", password=PASSWORD)
    server, ui = start(database(table("other", {"n": "long"})))
    access = {
        "Server": "127.0.0.1",
        "Port": postgres.port,
        "Database": "postgres",
        "Username": USER,
        "Secret": "postgres",
    }
    sample(ui, "PostgreSQL", {**access, "Query": "SELECT * FROM cars"})
    expect(ui.row("Rows", 1)).to_have_text(["1970-01-02", "car 1"])
    ui.click("Next")
    name_and(ui, "Deploy", "cars", database="db")
    expect(ui.term(0)).to_contain_text("Finished")
    assert weir.column("SELECT count(*) FROM db.cars") == [7]
    assert [found["name"] for found in stored(server, "db", "Database")["spec"]["tables"]] == ["other", "cars"]


def test_from_an_expression_into_a_table_that_exists(weir, start):
    _, ui = start(database(table("numbers", {"n": "int"})))
    sample(ui, "Expression", {"SQL": "SELECT value AS n FROM range(2000)"})
    ui.click("Next")
    name_and(ui, "Deploy", "numbers", database="db")
    expect(ui.term(0)).to_contain_text("Finished")
    assert weir.column("SELECT count(*) FROM numbers") == [2000]


def test_a_dropped_file_is_imported_whole(weir, start):
    _, ui = start()
    ui.sees("There are no pipelines yet")
    # It is longer than the sample that is sent.
    rows = 30_000
    ui.drop_file(
        "ticks.csv", "time,sym,price\n" + "".join(f"2026-03-02T09:30:00.000000001Z,AAA,{n}.5\n" for n in range(rows))
    )
    expect(ui.row("Rows", 1)).to_have_text(["2026-03-02T09:30:00.000000001Z", "AAA", "0.5"])
    name_and(ui, "Open in builder", "ticks")
    ui.click("Test")
    expect(ui.row("Rows", 1)).to_contain_text(["AAA"])
    ui.click("Deploy")
    ui.sees("ticks.csv is uploaded")
    eventually(lambda: weir.column("SELECT count(*) FROM ticks") == [rows], interval=0.5)


def test_what_cannot_be_guessed_is_asked(start):
    _, ui = start()
    ui.sees("There are no pipelines yet")
    ui.drop_file("visits.csv", "day,code\n02/03/2026,007\n04/03/2026,008\n")
    expect(ui.role("alert")).to_contain_text("ambiguous")
    ui.field("Order of dates").select_option("dayFirst")
    expect(ui.row("Rows", 1)).to_have_text(["2026-03-02", "007"])
    ui.click("Next")
    ui.sees("leading zeros")
    ui.inspect("wizard-notes")
