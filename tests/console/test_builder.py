"""The builder edits the manifest, and nothing else."""

import re

import pytest
import yaml
from console.driver import ROOT, expect, stored
from console.scenarios import build_test_deploy_and_query
from harness.weir import database, pipeline, table

GENERATOR = """
import numpy as np
import pandas as pd
from datetime import date, timedelta

def readings():
    n = 2000
    days = [date.today() - timedelta(d) for d in range(10)]
    return pd.DataFrame({
        "date": np.random.choice(days, n),
        "instance": [f"inst{i % 4}" for i in range(n)],
        "sym": ["EUR", "USD", "GBP", "JPY"] * 500,
        "num": np.random.randint(0, 10, n),
    })
""".lstrip()
NUMBERS = database(table("numbers", {"n": "long"}))
NODES = [
    {"name": "make", "readExpression": {"sql": "SELECT value AS n FROM range(10)"}},
    {"name": "keep", "filter": {"where": "n > 6"}},
    {"name": "store", "writeDatabase": {"database": "db", "table": "numbers"}},
]


def open_draft(start, nodes=NODES):
    server, ui = start(NUMBERS, pipeline(nodes, suspend=True))
    ui.click("ingest")
    expect(ui.node(nodes[0]["name"])).to_be_visible()
    return server, ui


def wiring(ui):
    return [(node["name"], node.get("inputs")) for node in ui.exported()["spec"]["nodes"]]


def test_a_python_expression_is_dragged_tested_deployed_and_queried(start):
    _, ui = start()
    ui.sees("There are no pipelines yet")
    ui.inspect("overview-empty")
    build_test_deploy_and_query(ui, "Python", GENERATOR)


def test_right_clicks_links_and_undo(start):
    _, ui = open_draft(start)
    ui.node("keep").click(button="right")
    ui.click("Rename")
    ui.page.keyboard.type("large\n")
    ui.node("large").click(button="right")
    ui.click("Duplicate")
    assert wiring(ui) == [("make", None), ("large", None), ("store", None), ("large-2", ["make"])]

    ui.drag(ui.link("large", "store").locator(".react-flow__edgeupdater-source"), ui.node("large-2").locator(".source"))
    expect(ui.link("large-2", "store")).to_be_attached()
    expect(ui.node("large")).to_contain_text("nothing takes the output")
    ui.node("large").click(button="right")
    ui.click("Remove")
    assert wiring(ui) == [("make", None), ("store", ["large-2"]), ("large-2", ["make"])]

    ui.role("region", "Graph").click(button="right", position={"x": 300, "y": 80})
    ui.role("menuitem", "Writers").hover()
    ui.role("menuitem", "Write console").click()
    ui.connect("make", "write-console")
    assert "weir.dev/layout" in ui.exported()["metadata"]["annotations"]
    ui.click("Automatic layout", "Reset view")
    assert "annotations" not in ui.exported()["metadata"]

    for _ in range(7):
        ui.click("Undo")
    expect(ui.role("status")).to_have_text("Saved")
    ui.click("Redo")
    assert wiring(ui) == [("make", None), ("large", None), ("store", None)]


def test_the_keyboard_alone_edits_a_pipeline(start):
    server, ui = open_draft(start)
    keys = ui.page.keyboard
    ui.node("keep").press("Enter")
    keys.press("/")
    keys.type("deduplicate\n")
    ui.field("By").press_sequentially("n\n")
    ui.node("keep").press("Enter")
    keys.press("Delete")
    expect(ui.node("keep")).to_be_hidden()
    keys.press("Control+s")
    expect(ui.role("status")).to_have_text("Saved")
    assert stored(server, "ingest")["spec"]["nodes"] == [
        NODES[0],
        {"name": "deduplicate", "deduplicate": {"by": ["n"]}},
        NODES[2],
    ]
    assert stored(server, "ingest")["spec"]["suspend"]


def test_forms_and_yaml_stay_in_step_and_faults_show_on_the_node(start):
    _, ui = open_draft(start)
    ui.node("keep").click()
    ui.fill({"Where": "absent > 1"})
    expect(ui.node("keep")).to_contain_text("absent")
    ui.click("Pipeline")
    ui.fill({"Global code": "LIMIT = 3"})
    ui.inspect("builder-settings")
    ui.click("YAML")
    expect(ui.field("Manifest")).to_contain_text(re.compile("where: absent > 1.*globalCode: LIMIT = 3"))
    expect(ui.page.locator(".cm-lintRange-error")).to_contain_text(["absent > 1"])
    ui.inspect("builder-yaml")

    ui.fill({"Manifest": "spec: [unclosed"})
    ui.click("Save draft")
    ui.sees("The YAML must be mended first")
    expect(ui.node("keep")).to_be_visible()

    largest = 2**63 - 1
    filling = {"name": "gaps", "fill": {"values": {"size": largest}}}
    ui.fill({"Manifest": yaml.safe_dump(pipeline([NODES[0], filling, NODES[2]]))})
    ui.node("gaps").click()
    ui.click("Node")
    expect(ui.field("Values")).to_have_value(f"size: {largest}")
    ui.click("Save draft")
    expect(ui.role("status")).to_have_text("Saved")
    assert ui.exported()["spec"]["nodes"][1] == filling


def test_a_duplicate_joins_a_package_and_is_exported_with_it(start):
    server, ui = open_draft(start)
    ui.click("More actions", "Duplicate")
    ui.fill({"Name": "ingest", "Package": "copies"})
    ui.click("Create")
    ui.sees("That name is taken")
    ui.fill({"Name": "second"})
    ui.click("Create")
    expect(ui.role("heading", "second")).to_be_visible()
    ui.click("Save draft")
    expect(ui.role("status")).to_have_text("Saved")
    assert stored(server, "second")["spec"] == stored(server, "ingest")["spec"]
    (exported,) = yaml.safe_load_all(ui.download("More actions", "Export package copies"))
    assert exported["metadata"] == {"name": "second", "labels": {"weir.dev/package": "copies"}}
    assert exported["spec"] == {"nodes": NODES}


def test_every_kind_of_node_has_a_form_that_adds_nothing_by_itself(start):
    server, ui = start()
    kinds = [entry["required"][0] for entry in server.get("/api/v1/schema")["definitions"]["Node"]["oneOf"]]
    nodes = [{"name": f"n{index}", "inputs": [], kind: {}} for index, kind in enumerate(kinds)]
    ui.click("New pipeline")
    ui.fill({"Name": "ingest"})
    ui.click("Create", "YAML")
    expect(ui.role("region", "Palette").get_by_role("button")).to_have_count(len(kinds))
    ui.fill({"Manifest": yaml.safe_dump(pipeline(nodes))})
    ui.click("Node")
    name = ui.page.get_by_label("Node name")
    for node in nodes:
        ui.node(node["name"]).dispatch_event("click")
        expect(name).to_have_value(node["name"])
    assert ui.exported()["spec"]["nodes"] == nodes


def test_nested_options_are_set_and_cleared(start):
    server, ui = start()
    ui.click("New pipeline")
    ui.fill({"Name": "ingest"})
    ui.click("Create", "Read Kafka")
    ui.field("Brokers").press_sequentially("a:1\nb:2")
    ui.fill({"Topic": "trades", "Offset": "start"})
    ui.role("switch").first.press("Space")
    ui.field("Secret").first.fill("authority")
    ui.inspect("builder-nested")
    ui.field("Secret").first.fill("")
    ui.fill({"Offset": ""})
    ui.click("Pipeline", "Add to Units")
    ui.fill({"Name": "read-kafka"})
    ui.role("switch").first.press("Space")
    ui.field("Rows").press_sequentially("9007199254740993")
    ui.click("Save draft")
    expect(ui.role("status")).to_have_text("Saved")
    assert stored(server, "ingest")["spec"] == {
        "suspend": True,
        "nodes": [{"name": "read-kafka", "readKafka": {"brokers": ["a:1", "b:2"], "topic": "trades", "tls": {}}}],
        "units": [{"name": "read-kafka", "rollOn": {"rows": 9007199254740993}}],
    }


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*/*.yaml")), ids=lambda path: path.parent.name)
def test_a_sample_opened_and_saved_means_the_same(start, path):
    server, ui = start()
    ui.sees("There are no pipelines yet")
    ui.drop_file(path.name, path.read_text())
    expect(ui.role("status")).to_contain_text("Unsaved")
    for resource in yaml.safe_load_all(path.read_text()):
        kind, name = resource["kind"], resource["metadata"]["name"]
        is_pipeline = kind == "Pipeline"
        ui.go(f"/pipelines/{name}/edit" if is_pipeline else f"/databases/{name}")
        for node in resource["spec"].get("nodes", []):
            ui.node(node["name"]).dispatch_event("click")
            expect(ui.field("Node name")).to_have_value(node["name"])
        ui.click("Pipeline" if is_pipeline else "Settings", "YAML")
        # Typing sends the whole text back through the parser.
        ui.field("Manifest").press("Control+End")
        ui.page.keyboard.type("#")
        # As a draft, since the samples name servers that are not here.
        ui.click("Save draft" if is_pipeline else "Save")
        expect(ui.role("status")).to_have_text("Saved")
        saved = stored(server, name, kind)
        assert saved["spec"].pop("suspend", False) == is_pipeline
        assert saved["spec"] == resource["spec"]
        assert saved["metadata"].get("labels") == resource["metadata"].get("labels")
