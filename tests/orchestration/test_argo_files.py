"""The Argo files, with no cluster. `tests/cluster/test_argo.py` runs their scripts."""

import copy
import json
import os
from pathlib import Path

import jsonschema
import pytest
import yaml
from lupa.lua51 import LuaRuntime
from orchestration.argo import FOLDER, TEMPLATES, Workflow


@pytest.fixture(scope="module")
def validator():
    assert "WEIR_CORPORA" in os.environ, "set WEIR_CORPORA to a folder that holds argo/schema.json"
    definitions = json.loads(Path(os.environ["WEIR_CORPORA"], "argo", "schema.json").read_text())["definitions"]
    # As published, the schema lets a misspelt key pass, and takes no integer for an IntOrString.
    definitions["io.k8s.apimachinery.pkg.util.intstr.IntOrString"] = {"type": ["integer", "string"]}
    for definition in definitions.values():
        if "properties" in definition:
            definition["additionalProperties"] = False
    root = "#/definitions/io.argoproj.workflow.v1alpha1.WorkflowTemplate"
    return jsonschema.Draft202012Validator({"$ref": root, "definitions": definitions})


@pytest.mark.parametrize("name", ["weir", "weir-weather"])
def test_a_template_fits_argos_schema(validator, name):
    validator.validate(TEMPLATES[name])


def test_a_misspelt_key_would_not(validator):
    template = copy.deepcopy(TEMPLATES["weir"])
    template["spec"]["templates"][0]["script"]["enviroment"] = []
    with pytest.raises(jsonschema.ValidationError, match="enviroment"):
        validator.validate(template)


def test_no_parameter_is_pasted_into_a_script():
    for template in TEMPLATES["weir"]["spec"]["templates"]:
        script = template["script"]
        assert "{{" not in repr([script["command"], script.get("args"), script["source"]])


def test_the_weather_workflow_passes_each_term_on():
    steps = []

    def execute(template):
        env = {item["name"]: item["value"] for item in template["script"]["env"]}
        steps.append((env["ACTION"], env["UNIT"], env.get("FROM_TERM") or env.get("TERM_ID")))
        return {item["name"]: f"step {len(steps)}" for item in template.get("outputs", {}).get("parameters", [])}

    Workflow(execute, "default", "uid").submit("weir-weather")
    assert steps == [
        ("roll", "ingest", None),
        ("wait", "ingest", "step 1"),
        ("trigger", "query", None),
        ("roll", "query", "step 3"),
        ("wait", "query", "step 4"),
    ]


def status(ready, reason, message="", generation=2):
    condition = {"type": "Ready", "status": ready, "reason": reason, "message": message}
    return {"observedGeneration": generation, "conditions": [{"type": "Other", "status": "True"}, condition]}


UNSEEN = ("Progressing", "waiting for the controller to see this spec")


@pytest.mark.parametrize("kind", ["Pipeline", "PipelineUnit", "Database"])
@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (None, UNSEEN),
        ({"observedGeneration": 2}, UNSEEN),
        (status("True", "Running", generation=1), UNSEEN),
        (status("False", "InvalidSpec", generation=1), UNSEEN),
        (status("True", "Running"), ("Healthy", "Running")),
        (status("True", "Finished", "every unit has finished"), ("Healthy", "every unit has finished")),
        (status("False", "Starting"), ("Progressing", "Starting")),
        (status("False", "Waiting", "the bucket is away"), ("Progressing", "the bucket is away")),
        (status("False", "InvalidSpec", "spec.nodes: a cycle"), ("Degraded", "spec.nodes: a cycle")),
        (status("False", "Failed", "a.csv, line 3"), ("Degraded", "a.csv, line 3")),
    ],
)
def test_health(kind, status, expected):
    checks = yaml.safe_load((FOLDER / "health.yaml").read_text())["data"]
    resource = {"kind": kind, "metadata": {"generation": 2}} | ({"status": status} if status else {})
    # Argo CD runs Lua 5.1, by default without the string library.
    lua = LuaRuntime()
    lua.execute("string, math, io = nil; getmetatable('').__index = nil")
    lua.globals().obj = lua.table_from(resource, recursive=True)
    health = lua.execute(checks[f"resource.customizations.health.weir.dev_{kind}"])
    assert (health.status, health.message) == expected
