"""What helps to write manifests: their JSON Schema, and shells' completions."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml
from harness.weir import binary
from imports.drafts import Draft, save
from imports.trials import CSV, DECODE, READ, STORE, resources
from jsonschema.validators import validator_for

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs/schema.json").read_text())
VALIDATOR = validator_for(SCHEMA)(SCHEMA)


def printed(*arguments):
    return subprocess.run([binary(), *arguments], capture_output=True, text=True, check=True, timeout=60).stdout


def test_the_published_schema_is_the_one_printed():
    VALIDATOR.check_schema(SCHEMA)
    assert json.loads(printed("schema")) == SCHEMA


def test_it_accepts_the_samples_and_an_import(weir):
    texts = [path.read_text() for path in ROOT.glob("config/**/*.yaml")]
    texts.append(Draft(weir, save(weir, CSV), "--reject").text)
    documents = [it for text in texts for it in yaml.safe_load_all(text) if it["apiVersion"].startswith("weir.dev/")]
    assert len(documents) >= 8
    for document in documents:
        VALIDATOR.validate(document)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("timeColumn", "timeColum"),
        ("decodeCsv", "decodeCSV"),
        ("paths", "path"),
        ("onBadRecord", "onBadRecords"),
        ("reject", "rejects"),
        ("Pipeline", "Pipelines"),
    ],
)
def test_it_refuses_a_misspelling(right, wrong):
    text = json.dumps(resources(READ, DECODE, STORE, onBadRecord="reject"))
    assert all(map(VALIDATOR.is_valid, json.loads(text)))
    assert not all(map(VALIDATOR.is_valid, json.loads(text.replace(f'"{right}"', f'"{wrong}"'))))


def test_bash_completes_commands_and_options():
    def completed(*words):
        line = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}; _weir weir {words[-1]} {words[-2]}"
        script = f'{printed("completions", "bash")}\n{line}\necho "${{COMPREPLY[@]}}"'
        return subprocess.run(["bash"], input=script, capture_output=True, text=True, timeout=60).stdout.split()

    assert completed("weir", "imp") == ["import"]
    assert completed("weir", "test", "--exp") == ["--expect"]
    assert completed("weir", "import", "--dates", "d") == ["dayFirst"]
