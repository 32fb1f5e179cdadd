"""Tables, and the catalog that says where they are."""

import json
from decimal import Decimal

import pytest
import yaml
from connectors.pushed import ids
from stored.frozen import FOLDER, NEWER, land, make_newer

FULL = {
    "id": 0,
    "at": "2026-03-01T00:00:00.123456789Z",
    "load": 12,
    "a_boolean": True,
    "a_guid": "00112233-4455-6677-8899-aabbccddeeff",
    "a_byte": 255,
    "a_short": -32767,
    "a_int": 2**31 - 1,
    "a_long": 2**53 + 1,
    "a_real": Decimal("1.5"),
    "a_float": Decimal("0.1"),
    "a_char": "c",
    "a_symbol": "BRK.B",
    "a_string": "é and ü",
    "a_timestamp": "1969-12-31T23:59:59.999999999Z",
    "a_month": "2026-03-01",
    "a_date": "2026-03-02",
    "a_datetime": "9999-12-31T23:59:59.999999Z",
    "a_timespan": "PT95400.000000001S",
    "a_minute": "23:59:00",
    "a_second": "23:59:59",
    "a_time": "23:59:59.999",
    "a_binary": b"weir".hex(),
    "a_decimal": Decimal("12345678901234567890.123456789"),
    "a_list_long": [1, 2, 3],
    "a_list_timestamp": ["2026-03-02T00:00:00.000000001Z"],
}


def check_rows(weir):
    full, *sparse = weir.query("SELECT * FROM rows ORDER BY id", parse_float=Decimal)
    assert full == FULL
    assert sparse == [
        dict.fromkeys(FULL) | {"id": n, "at": f"2026-03-0{2 + n % 2}T00:00:00.{n:09}Z", "load": n} for n in range(1, 13)
    ]


def test_every_type_is_read_with_its_nanoseconds_and_so_are_rejects_and_earlier_versions(weir, thaw):
    thaw("table")
    check_rows(weir)
    (rejected,) = weir.query("SELECT * FROM _rejected")
    assert (rejected["source"], rejected["line"], rejected["value"]) == (f"{FOLDER}/in/12.csv", 4, "thirteen")
    pinned = weir.command("query", "SELECT max(load) AS load FROM rows", "--at", "rows=3", "--format", "json")
    assert json.loads(pinned.stdout) == {"load": 3}


def test_a_table_is_whole_from_its_checkpoint_and_its_unit_goes_on_replacing_rows(weir, thaw):
    thaw("table")
    log = weir.data / "databases/db/rows/_delta_log"
    (checkpoint,) = log.glob("*.checkpoint.parquet")
    for commit in log.glob("*.json"):
        if commit.name[:20] < checkpoint.name[:20]:
            commit.unlink()
    weir.run()
    check_rows(weir)
    weir.land("in/13.csv", (weir.folder / "in/01.csv").read_text().replace("Z,1,", "Z,13,"))
    weir.run()
    assert weir.column("SELECT load FROM rows ORDER BY id") == [13, 13, *range(2, 13)]
    assert weir.column("SELECT count(*) FROM _rejected") == [1]


def test_vacuum_takes_only_what_was_replaced(weir, thaw):
    thaw("table")
    database, pipeline = yaml.safe_load_all(weir.manifest.read_text())
    database["spec"]["maintenance"] = {"keepReplaced": "1s"}
    weir.declare(database, pipeline)
    before = set(weir.data.rglob("*.parquet"))
    weir.command("maintain", weir.manifest)
    assert before - set(weir.data.rglob("*.parquet"))
    check_rows(weir)


def test_a_newer_table_is_refused(weir, thaw):
    thaw("table")
    first = weir.data / f"databases/db/_rejected/_delta_log/{0:020}.json"
    actions = [json.loads(line) for line in first.read_text().splitlines()]
    next(it["metaData"] for it in actions if "metaData" in it)["configuration"]["weir.format"] = str(NEWER)
    first.write_text("".join(json.dumps(action) + "\n" for action in actions))
    for refusal in (weir.command("query", "SELECT * FROM _rejected", status=1), weir.run(status=1)):
        assert "_rejected" in refusal.stderr and f"has format {NEWER}, from a newer Weir" in refusal.stderr


@pytest.fixture
def pointer(weir, thaw):
    """It names its storage by a whole path, so that is made this folder's."""
    thaw("catalog")
    path = weir.data / "catalog/db.json"
    path.write_text(path.read_text().replace(str(FOLDER), str(weir.folder)))
    return path


def test_the_catalog_leads_a_query_to_another_storage(weir, pointer):
    assert ids(weir) == [0, 1]
    land(weir, "1", [2])
    weir.run()
    assert ids(weir) == [0, 1, 2]


def test_a_newer_catalog_is_refused(weir, pointer):
    make_newer(pointer)
    refusal = weir.command("query", "SELECT * FROM rows", status=1).stderr
    assert "catalog/db.json" in refusal and "from a newer Weir" in refusal
