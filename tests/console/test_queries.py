"""The query workspace."""

import re

from console.driver import expect
from harness.weir import database, pipeline, table

COLUMNS = {"time": "timestamp", "sensor": "symbol", "airtemp": "float"}
READINGS = """SELECT to_timestamp(1772409600 + value / 2 * 600) AS time,
    CASE value % 2 WHEN 0 THEN 'harbour' ELSE 'hill' END AS sensor,
    round(12 - value % 2 * 3 + 5 * sin(value / 46.0), 1) AS airtemp FROM range(1000)"""
WEATHER = (
    database(table("weather", COLUMNS, timeColumn="time")),
    pipeline(
        [
            {"name": "make", "readExpression": {"sql": READINGS}},
            {"name": "store", "writeDatabase": {"database": "db", "table": "weather"}},
        ]
    ),
)


def test_completion_chart_get_data_history_and_download(start):
    server, ui = start(*WEATHER)
    server.unit("make").until("Finished")
    ui.click("Query")
    ui.sees("Rows show here")
    ui.inspect("query-empty")
    ui.field("SQL").press_sequentially("SELECT * FROM wea")
    ui.page.get_by_role("option", name="weather").click()
    ui.page.keyboard.type(" ORDER BY airt")
    ui.page.get_by_role("option", name="airtemp").click()
    ui.page.keyboard.press("Control+Enter")
    expect(ui.row("Results", 1)).to_contain_text(["hill", "4"])
    ui.click("Columns of weather")
    ui.inspect("query-grid")
    assert len(ui.download("Download", "CSV").splitlines()) == 1001

    ui.page.get_by_text("Chart", exact=True).click()
    expect(ui.role("figure", "airtemp over time")).to_contain_text(re.compile("airtemp, harbour.*airtemp, hill"))
    ui.inspect("query-chart")

    ui.page.get_by_text("Grid", exact=True).click()
    ui.page.get_by_text("getData", exact=True).click()
    ui.fill(
        {"Table": "weather", "Group by": "sensor", "Agg": "- [high, max, airtemp]", "Filter": '- ["=", sensor, hill]'}
    )
    ui.click("Run")
    expect(ui.row("Results", 1)).to_have_text(["hill", "14.0"])
    ui.inspect("query-get-data")

    ui.page.reload()
    ui.click("History", "SELECT * FROM weather ORDER BY airtemp")
    expect(ui.field("SQL")).to_have_text("SELECT * FROM weather ORDER BY airtemp")
    ui.query("SELECT humidity FROM weather")
    expect(ui.role("alert")).to_contain_text("humidity")
    ui.inspect("query-failing")


def test_values_are_exact_and_are_text_however_many(start):
    _, ui = start(WEATHER[0])
    values = {
        "9223372036854775807": "9223372036854775807",
        "CAST('12345678901234567890.1234567891' AS DECIMAL(38, 10))": "12345678901234567890.1234567891",
        "TIMESTAMP '2026-03-02T09:30:00.123456789'": "2026-03-02T09:30:00.123456789",
        "[9007199254740993]": "[9007199254740993]",
        "'<b id=made>x</b>'": "<b id=made>x</b>",
        "CAST(NULL AS INT)": "null",
    }
    selected = ", ".join(f'{value} AS "<i id=made>{index}"' for index, value in enumerate(values))
    expect(ui.query(f"SELECT {selected}")).to_have_text(list(values.values()))
    ui.row("Results", 1).first.dblclick()
    expect(ui.role("dialog")).to_contain_text("9223372036854775807")
    expect(ui.page.locator("#made")).to_have_count(0)
    ui.page.keyboard.press("Escape")

    joined = ui.query("SELECT * FROM (SELECT 1 AS n, NULL AS s) a, (SELECT 2 AS n, '\":' AS s) b")
    expect(joined).to_have_text(["1", "null", "2", '":'])

    ui.query("SELECT value FROM range(100000) ORDER BY value")
    ui.sees("100,000 rows in")
    ui.role("table", "Results").press("End")
    expect(ui.row("Results", 100_000)).to_have_text(["99999"])

    ui.query("SELECT value, repeat('x', 10000) AS wide FROM range(6000)")
    ui.sees("A download has them all")
