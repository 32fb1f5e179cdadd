"""Secrets: where keys are found, what is said when they are not, and that they are never shown."""

import json

import pytest
from harness.minio import ACCESS_KEY, SECRET_KEY
from harness.weir import csv_unit, database, pipeline
from servers.stores import KEYS
from servers.ticks import ids, ticks, ticks_table

PROFILES = f"""
[default]
aws_access_key_id = nobody
aws_secret_access_key = nothing

[loader]
aws_access_key_id = {ACCESS_KEY}
aws_secret_access_key = {SECRET_KEY}
"""


@pytest.fixture
def declare(weir, bucket):
    """Declares a unit that reads one row, with the Secret `source`."""

    def declare(storage=None, **options):
        bucket.upload("in/a.csv", ticks([1]))
        reader = bucket.reader("in/*.csv", secretRef={"name": "source"}) | options
        weir.declare(
            database(ticks_table(), storage=storage), pipeline(csv_unit("ticks", readS3=reader), storage=storage)
        )

    return declare


def test_the_profile_picks_the_keys(weir, declare):
    weir.secret("source", credentials=PROFILES)
    declare(watch=False)
    assert "InvalidAccessKeyId" in weir.run(status=1).stderr
    declare(watch=False, profile="lodaer")
    assert "Secret `source` has no profile `lodaer`" in weir.run(status=1).stderr

    declare(watch=False, profile="loader")
    weir.run()

    assert ids(weir) == [1]


def test_without_a_secret_the_keys_come_from_the_environment(weir, declare):
    declare(watch=False, secretRef=None)
    weir.env |= KEYS

    weir.run()

    assert ids(weir) == [1]


def test_a_missing_secret_is_named_and_stops_only_its_unit_until_it_appears(weir, bucket):
    def unit(name, secret):
        return csv_unit(name, readS3=bucket.reader("in/*.csv", secretRef={"name": secret}))

    bucket.upload("in/a.csv", ticks([1, 2]))
    weir.declare(
        database(*map(ticks_table, ["needy", "sibling", "stranger"])),
        pipeline(unit("needy", "late"), unit("sibling", "minio")),
        pipeline(unit("stranger", "minio"), name="other"),
    )
    server = weir.serve()
    needy = server.unit("needy")

    needy.until("Failed", saying="Secret `late` is missing")
    status, answer = needy.roll(fromTermId=0)
    assert status == 409 and "Secret `late`" in answer["error"]
    assert server.unit("sibling").finish(fromTermId=0)["rowsWritten"] == 2
    assert server.unit("stranger", pipeline="other").finish(fromTermId=0)["rowsWritten"] == 2
    assert (server.request("/readyz")[0], ids(weir, "needy")) == (200, [])

    weir.secret("late", **KEYS)

    assert needy.finish(fromTermId=0)["rowsWritten"] == 2
    assert (needy.status()["phase"], needy.status()["message"], ids(weir, "needy")) == ("Running", "", [1, 2])


@pytest.mark.parametrize("place", ["reader", "storage"])
@pytest.mark.parametrize(
    ("wrong", "code"), [("AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch"), ("AWS_ACCESS_KEY_ID", "InvalidAccessKeyId")]
)
def test_wrong_keys_are_reported_but_never_shown_and_can_be_replaced(weir, bucket, declare, place, wrong, code):
    keys = KEYS | {wrong: "hunter2hunter2"}
    weir.secret("source" if place == "reader" else "minio", **keys)
    weir.secret("minio" if place == "reader" else "source", **KEYS)
    declare(storage=bucket.spec)
    run = weir.run(status=1)
    server = weir.serve()
    unit = server.unit("ticks")

    status = unit.until("Failed", saying=code)
    shown = [run.stdout, run.stderr, json.dumps([status, unit.roll(fromTermId=0)]), server.request("/metrics")[1]]
    weir.secret("source" if place == "reader" else "minio", **KEYS)
    assert unit.finish(fromTermId=0)["rowsWritten"] == 1

    assert code in run.stderr and bucket.name in status["message"]
    shown += [server.output(), (weir.data / "catalog/db.json").read_text()]
    shown += [bucket.read(f"units/{name}").decode() for name in bucket.names("units")]
    assert [text for text in shown if any(key in text for key in [*keys.values(), *KEYS.values()])] == []


def test_a_credentials_file_that_cannot_be_parsed_is_not_quoted(weir, declare):
    weir.secret("source", credentials="[default\naws_secret_access_key = hunter2hunter2\n")
    declare(watch=False)

    run = weir.run(status=1)

    assert "Secret `source`" in run.stderr and "hunter2" not in run.stdout + run.stderr
