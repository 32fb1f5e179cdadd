"""Rolls through the status subresource."""

import pytest


@pytest.fixture
def term(running):
    return running.await_status(canRoll=True)["currentTermId"]


@pytest.mark.parametrize(
    ("roll", "refusal"),
    [({"fromTermId": 1000}, "higher than currentTermId"), ({"expect": {"minRows": 1}}, "needs fromTermId or key")],
)
def test_the_api_server_refuses_an_unsafe_request(running, term, roll, refusal):
    assert refusal in running.request(roll, fails=True)
    assert running.status()["currentTermId"] == term


def test_a_roll_can_follow_the_moment_that_the_last_one_finishes(running, term):
    for number in range(term, term + 10):
        if number % 2:
            running.send()
        running.roll(number)
    assert running.published() == running.sent


def test_a_repeated_key_gets_the_first_result(running, term):
    first = running.ask(key="monday")
    assert (first["outcome"], first["termId"], first["key"]) == ("Rolled", term, "monday")
    running.await_term(term)

    # A merge patch would inherit a key that had been left in the request.
    second = running.ask(fromTermId=term + 1)
    assert (second["outcome"], second["termId"], second.get("key")) == ("Rolled", term + 1, None)
    running.await_term(term + 1)

    repeat = running.ask(key="monday")
    assert (repeat["outcome"], repeat["termId"]) == ("AlreadyRolled", term)
    assert [found.get("key") for found in running.status()["terms"][:3]] == [None, None, "monday"]


def test_an_unmet_expectation_leaves_the_term_open(running, term):
    before = running.published()
    running.send(3)
    for expect, named in [({"minRows": 5}, "5"), ({"paths": ["last.csv"]}, "last.csv")]:
        answer = running.ask(fromTermId=term, expect=expect)
        assert (answer["outcome"], answer["termId"]) == ("Refused", term)
        assert named in answer["message"]
    running.await_status(currentTermId=term, canRoll=True)
    assert running.published() == before

    running.send(2, name="last.csv")
    assert running.ask(fromTermId=term, expect={"minRows": 5, "paths": ["last.csv"]})["outcome"] == "Rolled"
    running.await_term(term)
    assert running.published() == running.sent
    assert running.ask(fromTermId=term + 1)["outcome"] == "Rolled"
