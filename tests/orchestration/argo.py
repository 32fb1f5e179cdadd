"""Enough of Argo's rules to turn the templates into containers: references, parameters and steps in sequence."""

import re
from pathlib import Path

import yaml

FOLDER = Path(__file__).parents[2] / "integrations" / "argo"
DOCUMENTS = [yaml.safe_load(path.read_text()) for path in sorted(FOLDER.glob("*.yaml"))]
TEMPLATES = {found["metadata"]["name"]: found for found in DOCUMENTS if found.get("kind") == "WorkflowTemplate"}


def substitute(value, scope):
    """Fills in each `{{tag}}`. One that is not in scope is an error."""
    if isinstance(value, dict):
        return {key: substitute(item, scope) for key, item in value.items()}
    if isinstance(value, list):
        return [substitute(item, scope) for item in value]
    return re.sub(r"\{\{(.*?)\}\}", lambda tag: scope[tag[1]], value) if isinstance(value, str) else value


class Workflow:
    """`execute` takes a script template with its tags filled in, runs it, and returns its output parameters."""

    def __init__(self, execute, namespace, uid):
        self.execute = execute
        self.scope = {"workflow.namespace": namespace, "workflow.uid": uid}

    def submit(self, name):
        spec = TEMPLATES[name]["spec"]
        self.scope |= {f"workflow.parameters.{item['name']}": item["value"] for item in spec["arguments"]["parameters"]}
        self.call(name, spec["entrypoint"], {})

    def call(self, name, template_name, arguments):
        (template,) = [found for found in TEMPLATES[name]["spec"]["templates"] if found["name"] == template_name]
        inputs = {item["name"]: item for item in template.get("inputs", {}).get("parameters", [])}
        assert arguments.keys() <= inputs.keys()
        scope = dict(self.scope)
        for key, item in inputs.items():
            value = arguments[key] if key in arguments else substitute(item["default"], self.scope)
            scope[f"inputs.parameters.{key}"] = value
        if "script" in template:
            return self.execute(substitute(template, scope))
        for (step,) in template["steps"]:
            given = {item["name"]: substitute(item["value"], scope) for item in step["arguments"]["parameters"]}
            outputs = self.call(step["templateRef"]["name"], step["templateRef"]["template"], given)
            scope |= {f"steps.{step['name']}.outputs.parameters.{key}": value for key, value in outputs.items()}
        return {}
