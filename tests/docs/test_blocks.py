"""Each block of YAML, JSON or Python is valid, and so is each manifest that is shipped."""

import ast
import json

import jsonschema
import pytest
import yaml
from docs.fragments import MARKET, WEATHER, whole_resource
from docs.pages import PAGES, ROOT, blocks

YAML = blocks("yaml", "yml")
HELM = [block for block in YAML if "helm" in block.labels]
OTHER = [block for block in YAML if "other" in block.labels]
WEIR = [block for block in YAML if block not in HELM + OTHER]


def is_resource(document):
    return isinstance(document, dict) and "kind" in document


def databases(block):
    """Those that the page has declared by the end of the block, and the samples for the rest."""
    earlier = [shown for shown in WEIR if shown.page is block.page and shown.line <= block.line]
    documents = [MARKET, WEATHER, *(document for shown in earlier for document in yaml.safe_load_all(shown.text))]
    return {found["metadata"]["name"]: found for found in filter(is_resource, documents) if found["kind"] == "Database"}


@pytest.mark.parametrize("block", WEIR, ids=str)
def test_weir_accepts_the_manifest(block, weir):
    documents = list(yaml.safe_load_all(block.text))
    assert documents and all(documents), "there is nothing to check"
    if all(map(is_resource, documents)):
        text = block.text
        kinds = {document["kind"] for document in documents}
        assert kinds & {"Pipeline", "Database"}, "label a block that is not Weir's `yaml other`"
    else:
        documents = [document if is_resource(document) else whole_resource(document) for document in documents]
        text = yaml.safe_dump_all(documents, sort_keys=False)
    own = {document["metadata"]["name"] for document in documents if document["kind"] == "Database"}
    others = [database for name, database in databases(block).items() if name not in own]
    weir.manifest.write_text("---\n".join([text, *map(yaml.safe_dump, others)]))
    assert weir.command("check", weir.manifest).stdout.startswith("ok")


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*/*.yaml")), ids=lambda path: str(path.relative_to(ROOT)))
def test_weir_accepts_the_shipped_manifest(path, weir):
    assert weir.command("check", path).stdout.startswith("ok")


def test_the_chart_accepts_its_values():
    schema = json.loads((ROOT / "charts/weir/values.schema.json").read_text())
    for block in HELM:
        jsonschema.validate(yaml.safe_load(block.text), schema)


def test_other_blocks_parse():
    for block in OTHER:
        assert list(yaml.safe_load_all(block.text)), block
    for block in blocks("json"):
        assert json.loads(block.text), block
    for block in blocks("python"):
        assert ast.parse(block.text, str(block)).body, block


def test_no_fence_is_misspelt():
    """Such a block would otherwise go untested."""
    tested = {"yaml", "yml", "console", "sh", "bash", "shell", "sql", "json", "python"}
    untested = {"text", "csv", "q", "rust", "toml", "diff", "protobuf", "mermaid"}
    assert [str(block) for page in PAGES for block in page.blocks if block.language not in tested | untested] == []
