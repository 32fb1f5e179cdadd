"""Watching, rolling, diagnosing and tearing down."""

import re

from console.driver import expect
from harness.weir import csv_unit, database, pipeline, table

TICKS = database(table("ticks", {"time": "timestamp", "n": "long"}, timeColumn="time"))
MARKUP = "<b id=made>x</b>"


def watching(weir, **spec):
    reader = {"paths": [f"{weir.folder}/in/*.csv"], "watch": True, "pollInterval": "200ms"}
    (weir.folder / "in").mkdir()
    return pipeline(csv_unit("ticks", readFiles=reader), checkpointInterval="500ms", **spec)


def lines(*values):
    return "time,n\n" + "".join(f"2026-03-02T09:30:00Z,{value}\n" for value in values)


def test_a_roll_and_its_account(weir, start):
    _, ui = start(TICKS, watching(weir, onBadRecord="reject"), scheme="dark")
    expect(ui.role("table", "Pipelines")).to_contain_text("Running")
    ui.click("ingest")
    expect(ui.term(0)).to_contain_text("Open")
    weir.land("in/monday.csv", lines(*range(1500), MARKUP))
    expect(ui.node("ticks")).to_contain_text(re.compile(r"[1-9][\d.K]* rows/s"))
    expect(ui.node("ticks")).to_contain_text("1 rejected")
    assert weir.column("SELECT count(*) FROM ticks") == [0]

    ui.click("Roll term 0")
    expect(ui.term(0)).to_contain_text("Finished")
    expect(ui.term(0).get_by_role("cell")).to_contain_text(["1,501", "1,500", "1"])
    assert weir.column("SELECT count(*) FROM ticks") == [1500]
    ui.inspect("pipeline-dark")
    ui.click("Term 0")
    expect(ui.role("dialog")).to_contain_text(re.compile(r"monday\.csv.*db\.ticks, version", re.DOTALL))
    ui.inspect("term-dark")
    ui.page.keyboard.press("Escape")

    ui.click("Rejected rows")
    expect(ui.row("Rejected rows", 1)).to_contain_text(["long", "n", MARKUP, "1502"])
    expect(ui.page.locator("#made")).to_have_count(0)
    ui.inspect("rejected-dark")
    ui.page.keyboard.press("Escape")
    ui.click("Overview")
    expect(ui.role("table", "Pipelines").get_by_role("cell").nth(6)).to_have_text("1")
    ui.inspect("overview-dark")


def test_a_trigger_earlier_terms_and_suspending(start):
    reader = {"name": "make", "readExpression": {"sql": "SELECT now() AS time, 1 AS n", "trigger": "api"}}
    server, ui = start(
        TICKS, pipeline([reader, {"name": "store", "writeDatabase": {"database": "db", "table": "ticks"}}])
    )
    ui.click("ingest", "Trigger")
    expect(ui.term(0).get_by_role("cell").nth(6)).to_have_text("1")
    for term in range(6):
        server.unit("make").finish(fromTermId=term)
    expect(ui.term(6)).to_contain_text("Open")
    expect(ui.term(0)).to_be_hidden()
    ui.click("Earlier terms")
    expect(ui.term(0)).to_contain_text("Finished")

    ui.click("Suspend")
    ui.sees("A draft has no units")
    ui.click("Deploy")
    expect(ui.term(6)).to_contain_text("Open")


def test_a_failure_is_diagnosed_and_mended(weir, start):
    _, ui = start(TICKS, watching(weir))
    weir.land("in/monday.csv", lines(1, MARKUP))
    expect(ui.role("table", "Pipelines")).to_contain_text(re.compile(r"Failed.*monday\.csv"))
    ui.inspect("overview-failing")
    ui.click("ingest")
    expect(ui.role("region", "Unit ticks").get_by_role("alert")).to_contain_text(MARKUP)
    expect(ui.button("Roll term 0")).to_be_disabled()
    ui.inspect("pipeline-failing")
    ui.click("Logs")
    expect(ui.role("log")).to_contain_text(MARKUP)
    ui.inspect("pipeline-logs")
    ui.click("Events")
    expect(ui.role("table", "Events")).to_contain_text(re.compile(r"Warning.*monday\.csv"))
    expect(ui.page.locator("#made")).to_have_count(0)
    ui.inspect("pipeline-events")

    ui.click("Edit", "Pipeline")
    ui.field("On bad record").select_option("reject")
    ui.click("Deploy", "Roll term 0")
    expect(ui.term(0)).to_contain_text("Finished")
    assert weir.column("SELECT n FROM ticks") == [1]


def test_a_file_is_skipped_and_a_term_discarded(weir, start):
    _, ui = start(TICKS, watching(weir))
    bad = weir.land("in/1.csv", lines("twelve"))
    weir.land("in/2.csv", lines(1, 2))
    ui.click("ingest")
    ui.sees("Its unit has failed")
    ui.click("Repair")
    ui.role("radio", "Skip a file").check()
    ui.fill({"Path": bad})
    ui.inspect("repair")
    ui.click("Skip a file")
    expect(ui.term(0)).to_contain_text("Repaired")
    expect(ui.term(0).get_by_role("cell").nth(7)).to_have_text("2")

    ui.click("Repair")
    ui.role("radio", "Discard the open term").check()
    ui.click("Discard the open term")
    expect(ui.term(0)).to_contain_text("Discarded")
    assert weir.column("SELECT count(*) FROM ticks") == [0]


def test_a_refused_edit_waits_for_a_reset(weir, start):
    server, ui = start(TICKS, watching(weir))
    weir.land("in/monday.csv", lines(1, 2))
    server.unit("ticks").finish(fromTermId=0)
    ui.click("Edit ingest")
    ui.node("ticks").click()
    ui.fill({"Node name": "renamed"})
    ui.click("Deploy")
    expect(ui.role("alert").first).to_contain_text("reset")
    expect(ui.role("region", "Unit ticks")).to_be_visible()
    ui.inspect("pipeline-refused")
    ui.click("Repair")
    ui.role("radio", "Reset the unit").check()
    ui.click("Reset the unit")
    expect(ui.role("region", "Unit renamed")).to_contain_text("Running")


def test_a_teardown_asks_first_and_keeps_data_unless_told(weir, start):
    server, ui = start(TICKS, watching(weir))
    weir.land("in/monday.csv", lines(1, 2))
    server.unit("ticks").finish(fromTermId=0)

    ui.click("Tear down db", "Tear down")
    expect(ui.role("dialog").get_by_role("alert")).to_contain_text("ingest")
    ui.inspect("teardown")
    ui.click("Cancel", "Tear down ingest", "Cancel")
    assert len(server.get("/api/v1/resources")) == 2

    ui.click("Tear down ingest", "Tear down")
    ui.sees("There are no pipelines yet")
    assert weir.column("SELECT count(*) FROM ticks") == [2]

    ui.click("Tear down db")
    ui.role("checkbox", "Delete the data too").check()
    expect(ui.button("Tear down")).to_be_disabled()
    ui.fill({"Type db to confirm": "db"})
    ui.click("Tear down")
    ui.sees("There are no databases yet")
    assert not list(weir.data.rglob("*.parquet"))


def test_a_package_is_torn_down_whole(weir, start):
    labels = {"labels": {"weir.dev/package": "trial"}}
    server, ui = start(*(found | {"metadata": found["metadata"] | labels} for found in (TICKS, watching(weir))))
    ui.click("ingest", "Tear down")
    ui.role("radio", "The whole package trial").check()
    ui.click("Tear down")
    ui.sees("There are no databases yet")
    assert server.get("/api/v1/resources") == []
