"""The API server's rules for requests, on a PipelineUnit that the controller leaves alone."""

import pytest
from cluster.kube import resource

REQUESTS = {"roll": {"fromTermId": 3}, "trigger": {}, "repair": {"action": "discard"}}
# The controller answers only a unit whose name is its pipeline's and its reader's.
UNIT = "unanswered"


@pytest.fixture
def patch(tenant):
    unit = resource("PipelineUnit", UNIT, apiVersion="weir.dev/v1alpha1", spec={"pipeline": "load", "unit": "ingest"})
    tenant.apply(unit)
    tenant.patch({"phase": "Starting"}, UNIT)
    return lambda status, **options: tenant.patch(status, UNIT, **options)


def test_a_roll_that_was_asked_before_the_term_was_known_does_not_block_the_status(tenant, patch):
    patch({"roll": {"fromTermId": 3}})

    patch({"currentTermId": 0})

    assert tenant.status(UNIT)["currentTermId"] == 0
    patch({"roll": None})
    assert "higher than currentTermId" in patch({"roll": {"fromTermId": 3}}, fails=True)


def test_a_request_that_waits_cannot_be_overwritten_and_does_not_block_the_status(tenant, patch):
    patch({"currentTermId": 3} | {field: request | {"key": "first"} for field, request in REQUESTS.items()})

    for field in REQUESTS:
        assert f"an earlier {field} has not been answered" in patch({field: {"key": "second"}}, fails=True)
    patch({"phase": "Running"})

    assert tenant.status(UNIT)["phase"] == "Running"
