"""The console on a cluster, where RBAC says what each person sees."""

import pytest
from cluster.kube import GATEWAY, PIPELINE
from console.driver import Console, chromium, expect
from console.scenarios import build_test_deploy_and_query

READINGS = """SELECT now() AS date, concat('inst', value % 4) AS instance,
    concat('S', value % 4) AS sym, value % 10 AS num FROM range(2000)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def signed_in(browser, tenant, role):
    return Console(browser, GATEWAY, f"{tenant.token(role)}&namespace={tenant.name}")


def test_an_editor_builds_tests_deploys_and_queries(browser, running):
    with signed_in(browser, running, "editor") as ui:
        build_test_deploy_and_query(ui, "SQL", READINGS)
    assert running.status("expression.read-expression")["phase"] == "Finished"


def test_a_viewer_sees_no_button_that_they_cannot_use(browser, running):
    def offers_none_of(*names):
        controls = ui.page.get_by_role("button").or_(ui.page.get_by_role("link"))
        expect(controls.first).to_be_visible()
        offered = controls.evaluate_all("(all) => all.map((control) => control.ariaLabel ?? control.textContent)")
        assert [label for label in offered if label.startswith(names)] == []

    with signed_in(browser, running, "viewer") as ui:
        refused = []
        ui.page.on("response", lambda answer: answer.status == 403 and refused.append(answer.url))
        expect(ui.role("table", "Pipelines")).to_contain_text("Running")
        offers_none_of("New", "Import", "Edit", "Tear down")
        ui.click(PIPELINE)
        expect(ui.term(0)).to_contain_text("Open")
        offers_none_of("Roll", "Repair", "Edit", "Suspend", "Tear down")
        ui.click("Events", "View settings")
        ui.node("ingest").click()
        expect(ui.field("Secret")).to_have_value("minio")
        expect(ui.field("Secret")).not_to_be_editable()
        ui.role("switch").first.press("Space")
        expect(ui.role("switch").first).to_be_checked()
        offers_none_of("Deploy", "Save", "Test", "Undo", "Remove", "Duplicate", "Read S3")
        ui.inspect("builder-viewer")
        ui.click("More actions")
        expect(ui.page.get_by_role("menuitem")).to_have_text(["Export YAML"])
        assert refused == []
