"""Nothing that goes wrong loses work."""

import re

import yaml
from console.driver import expect, serve, stored
from harness.weir import TOKEN, database, pipeline, table

NUMBERS = database(table("numbers", {"n": "long"}))
DRAFT = pipeline(
    [
        {"name": "make", "readExpression": {"sql": "SELECT 1 AS n"}},
        {"name": "store", "writeDatabase": {"database": "db", "table": "numbers"}},
    ],
    suspend=True,
)


def edit(ui, sql):
    ui.go("/pipelines/ingest/edit")
    ui.node("make").click()
    ui.fill({"SQL": sql})


def saved_sql(server):
    return stored(server, "ingest")["spec"]["nodes"][0]["readExpression"]["sql"]


def test_a_token_is_asked_for_and_leaves_the_address(start):
    _, ui = start(token=None)
    ui.inspect("sign-in")
    ui.fill({"Token": "mistaken"})
    ui.click("Sign in")
    ui.sees("Sign in again")
    ui.go(f"token={TOKEN}")
    ui.sees("There are no pipelines yet")
    assert TOKEN not in ui.page.url


def test_edits_outlast_a_refusal_a_reload_an_outage_and_a_new_token(weir, start):
    server, ui = start(NUMBERS, DRAFT)
    edit(ui, "SELECT nonsense AS n")
    ui.click("Deploy")
    ui.sees("Not saved; your edits are kept")
    expect(ui.node("make")).to_contain_text("nonsense")
    ui.inspect("builder-refused")
    ui.page.reload()
    ui.node("make").click()
    expect(ui.field("SQL")).to_have_text("SELECT nonsense AS n")

    server.stop()
    ui.fill({"SQL": "SELECT 2 AS n"})
    ui.click("Save draft")
    ui.sees("your edits are kept. The server cannot be reached", "Not live")

    weir.env["WEIR_TOKEN"] = "another-token"
    serve(weir, listen=server.url.removeprefix("http://"))
    ui.fill({"Token": "another-token"})
    ui.inspect("sign-in-again")
    ui.click("Sign in", "Deploy")
    expect(ui.term(0)).to_contain_text("Finished")
    assert weir.column("SELECT n FROM numbers") == [2]


def test_two_editors_get_a_conflict(start, visit):
    server, first = start(NUMBERS, DRAFT)
    second = visit(server)
    edit(first, "SELECT 2 AS n")
    edit(second, "SELECT 3 AS n")
    first.click("Save draft")
    expect(first.role("status")).to_have_text("Saved")

    second.click("Save draft")
    expect(second.field("Differences")).to_contain_text(re.compile("SELECT 2.*SELECT 3"))
    second.inspect("conflict")
    assert saved_sql(server) == "SELECT 2 AS n"
    second.click("Take theirs")
    expect(second.field("SQL")).to_have_text("SELECT 2 AS n")
    second.click("Undo", "Save draft")
    expect(second.role("status")).to_have_text("Saved")
    assert saved_sql(server) == "SELECT 3 AS n"

    first.go("/")
    first.drop_file("ingest.yaml", yaml.safe_dump(DRAFT))
    first.click("Save draft", "Replace theirs with mine")
    expect(first.role("status")).to_have_text("Saved")
    assert saved_sql(server) == "SELECT 1 AS n"
