"""Every reader and writer keeps its promise through the same trials."""

from pathlib import Path

import pytest
import yaml
from connectors.conformance.fleet import RIGS, Fleet, Servers
from connectors.conformance.trials import TRIALS

CRD = Path(__file__).parents[3] / "charts/weir/definitions/pipelines.yaml"


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    yield from Servers(tmp_path_factory).serving()


@pytest.fixture(scope="module", params=TRIALS, ids=lambda trial: trial.__name__)
def failures(request, servers, tmp_path_factory):
    """Runs one trial with all the rigs."""
    with Fleet(tmp_path_factory.mktemp(request.param.__name__), servers) as fleet:
        request.param(fleet)
    return fleet.failures


@pytest.mark.parametrize("rig", RIGS, ids=lambda rig: rig.__name__)
def test_the_promise_is_kept(failures, rig):
    if rig in failures:
        raise failures[rig]


def test_every_reader_and_writer_has_a_rig():
    [version] = yaml.safe_load(CRD.read_text())["spec"]["versions"]
    node = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["nodes"]["items"]
    kinds = {kind for choice in node["oneOf"] for kind in choice["required"] if kind.startswith(("read", "write"))}
    assert {rig.kind for rig in RIGS} == kinds
