"""The chart's alerts and dashboard, against Prometheus. Needs `prometheus` and `promtool` on the PATH."""

import json
import re
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml
from harness.minio import eventually, free_port
from harness.weir import Weir, csv_unit, database, pipeline, table

ROOT = Path(__file__).parents[2]
ALERTS, CASES = ROOT / "charts/weir/monitoring/alerts.yaml", Path(__file__).with_name("alerts.yaml")
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads(ALERTS.with_name("dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
# The cluster's tests look for these.
OF_THE_CONTROLLER = {"weir_controller_leader", "weir_resource_ready"}
ROWS = "id\n" + "".join(f"{number}\n" for number in range(100))


def names_in(query):
    return set(re.findall(r"\bweir_\w+", query)) - {"weir_component"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Weir(tmp_path_factory.mktemp("weir")) as weir:
        good, bad = (csv_unit(name, readFiles={"paths": [f"{name}/*.csv"], "watch": True}) for name in ("good", "bad"))
        good.insert(2, {"name": "few", "filter": {"where": "id < 30"}})
        weir.declare(database(table("good", {"id": "long"}), table("bad", {"id": "long"})), pipeline(good, bad))
        weir.land("good/a.csv", ROWS)
        weir.land("bad/a.csv", "id\nmany\n")
        server = weir.serve()
        server.unit("good").finish(fromTermId=0)
        yield server


@pytest.fixture(scope="module")
def ask(server, tmp_path_factory):
    """Gives the series that a query finds in a Prometheus that scrapes the server."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    job = {"job_name": "weir", "static_configs": [{"targets": [server.url.removeprefix("http://")]}]}
    settings = {"global": {"scrape_interval": "1s"}, "rule_files": [str(ALERTS)], "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]

    def ask(query):
        query = re.sub(r"\$(namespace|pipeline)\b", ".+", query).replace("$__rate_interval", "1m")
        with urllib.request.urlopen(f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}") as answer:
            return json.load(answer)["data"]["result"]

    with subprocess.Popen(["prometheus", *options, "--log.level=warn"], cwd=folder) as process:
        try:
            eventually(lambda: ask("count_over_time(weir_info[1m]) > 1"))
            yield ask
        finally:
            process.kill()


@pytest.mark.parametrize("arguments", [["check", "rules", ALERTS], ["test", "rules", CASES]], ids=["check", "test"])
def test_promtool_passes_the_alerts(arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case_and_is_in_the_manual():
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    alerts = {rule["alert"] for rule in RULES}
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == alerts
    assert set(re.findall(r"`(Weir\w+)`", (ROOT / "docs/operations.md").read_text())) == alerts


def test_every_query_names_only_metrics_that_exist(ask):
    served = {series["metric"]["__name__"] for series in ask('{job="weir"}')}
    variables = [variable["query"] for variable in DASHBOARD["templating"]["list"]]
    assert names_in(" ".join(QUERIES + variables + [rule["expr"] for rule in RULES])) - served == OF_THE_CONTROLLER


def test_every_panel_has_data(ask):
    assert [query for query in QUERIES if not ask(query) and not names_in(query) <= OF_THE_CONTROLLER] == []


def test_the_figures_are_right(ask):
    def values(metric, by="unit"):
        return {series["metric"][by]: float(series["value"][1]) for series in ask(f'{metric}{{unit="good"}}')}

    assert values("weir_node_rows_total", "node").items() >= {"good-decode": 100, "few": 30, "good-write": 30}.items()
    assert values("weir_node_bytes_total", "node")["good-decode"] >= 100 * 8
    expected = {
        "weir_rows_read_total": 100,
        "weir_rows_written_total": 30,
        "weir_backlog_bytes": 0,
        "weir_roll_seconds_count": 1,
        "weir_unit_current_term": 1,
        "weir_unit_running": 1,
    }
    assert {metric: values(metric)["good"] for metric in expected} == expected


def test_a_unit_that_is_stuck_meets_its_alerts_condition(ask):
    (rule,) = [rule for rule in RULES if rule["alert"] == "WeirUnitFailing"]
    assert [series["metric"]["unit"] for series in eventually(lambda: ask(rule["expr"]))] == ["bad"]
