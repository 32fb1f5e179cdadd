"""What is done both under `weir serve` and on a cluster."""

import re

from console.driver import expect

COLUMNS = {"date": "timestamp", "instance": "symbol", "sym": "symbol", "num": "int"}


def build_database(ui):
    ui.click("New database")
    ui.fill({"Name": "demo", "Package": "trial"})
    ui.click("Create", "Add table")
    ui.fill({"Name": "readings", "Time column": "date"})
    for number, (name, kind) in enumerate(COLUMNS.items(), 1):
        if number > 1:
            ui.click("Add column")
        ui.fill({f"Name of column {number}": name, f"Type of column {number}": kind})
    ui.click("Save")
    expect(ui.role("status")).to_have_text("Saved")
    ui.inspect("database")


def build_test_deploy_and_query(ui, language, code):
    """`code` gives 2,000 rows of COLUMNS, with four values of `sym`."""
    build_database(ui)
    ui.click("Overview", "New pipeline")
    ui.fill({"Name": "expression", "Package": "trial"})
    ui.click("Create")
    ui.sees("Start with a reader")
    ui.inspect("builder-empty")

    ui.drag_in("Read expression", 150, 220)
    ui.fill({language: code})
    ui.drag_in("Apply schema", 410, 220)
    ui.click("Load from a database", "demo.readings")
    expect(ui.field("Name of column 4")).to_have_value("num")
    ui.drag_in("Write database", 670, 220)
    expect(ui.node("write-database")).to_contain_text("Database is required")
    ui.inspect("builder-faults")
    ui.connect("read-expression", "apply-schema")
    ui.connect("apply-schema", "write-database")
    ui.node("write-database").click()
    ui.field("Database").click()
    ui.click("demo")
    ui.field("Table").click()
    ui.click("readings", "Test")

    expect(ui.node("write-database")).to_contain_text(re.compile(r"\d rows"))
    ui.node("read-expression").click()
    ui.sees("Output of read-expression")
    expect(ui.row("Rows", 1).nth(1)).to_have_text(re.compile(r"inst\d"))
    ui.inspect("builder-test")

    ui.click("Deploy")
    expect(ui.term(0)).to_contain_text(re.compile("Finished.*2,000"))
    ui.click("Query readings")
    ui.sees("1,000 rows in")
    expect(ui.query("SELECT count(*), count(DISTINCT sym) FROM readings")).to_have_text(["2000", "4"])
