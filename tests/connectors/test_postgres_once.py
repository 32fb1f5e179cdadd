"""`writePostgres` writes each row once, whatever happens between its log and its table."""

import shutil
import signal
import time
from random import Random

import pytest
from connectors.postgres_server import postgres, server
from connectors.test_write_postgres import writing
from formats.loads import SEED
from harness.minio import eventually
from harness.weir import pipeline

__all__ = ["postgres", "server"]

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'weir' AND wait_event_type = 'Lock'"


class Feed:
    """Files of numbers, for the table `t`."""

    def __init__(self, weir, postgres, watch=True, **options):
        postgres.sql("CREATE TABLE t (id bigint)")
        nodes = writing(weir, postgres, "t", {"id": "long"}, [], watch, **options)
        weir.declare(pipeline(nodes, checkpointInterval="20ms"))
        self.weir, self.postgres, self.name, self.rows = weir, postgres, nodes[0]["name"], 0

    def land(self, rows):
        ids = range(self.rows, self.rows + rows)
        self.rows += rows
        self.weir.land(f"{self.name}/{self.rows:09}.csv", "id\n" + "".join(f"{n}\n" for n in ids))

    def serve(self):
        return self.weir.serve().unit(self.name)

    def shown(self):
        return self.postgres.sql("SELECT count(*) FROM t")[0][0]

    def audit(self):
        assert self.postgres.sql("SELECT count(*), count(DISTINCT id) FROM t") == [(self.rows, self.rows)]


def test_direct_write_shows_a_term_only_once_it_is_rolled(weir, postgres):
    feed = Feed(weir, postgres, directWrite=True)
    for files in (2, 3):
        feed.land(100)
        unit = feed.serve()
        unit.until_read(files)
        unit.server.stop()
        assert feed.shown() == 0

    feed.serve().finish(key="a")

    feed.audit()
    assert postgres.sql("SELECT count(DISTINCT xmin::text) FROM t") == [(1,)]
    eventually(lambda: not list((weir.data / "units").rglob("*.csv")))


@pytest.mark.parametrize("options", [{}, {"directWrite": True}])
def test_random_kills_lose_and_repeat_nothing(weir, postgres, options):
    feed, random = Feed(weir, postgres, **options), Random(SEED)
    for number in range(8):
        feed.land(random.randrange(1, 3000))
        unit = feed.serve()
        unit.until("Running", interval=0.005)
        unit.roll(key=f"k{number}")
        time.sleep(random.uniform(0, 0.06))
        unit.server.kill()

    feed.serve().finish(key="last")

    feed.audit()


@pytest.mark.parametrize("fate", ["killed", "paused"])
def test_a_commit_that_lands_after_another_worker_has_taken_over_is_not_repeated(weir, postgres, fate):
    feed = Feed(weir, postgres)
    # This holds a transaction within its COMMIT, for as long as the test has the lock.
    postgres.sql("""CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()""")
    with postgres.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        feed.land(100)
        old = feed.serve()
        eventually(lambda: postgres.sql(WAITING) == [(1,)], interval=0.02)
        old.server.process.send_signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
        new = feed.serve()
        eventually(lambda: postgres.sql(WAITING) == [(2,)], interval=0.02)
    feed.land(50)
    new.finish(key="a")
    if fate == "paused":
        old.server.process.send_signal(signal.SIGCONT)
        feed.land(25)
        old.until("Failed", saying="another worker")
        new.finish(key="b")

    feed.audit()
    assert "Failed" not in new.server.output()


def test_a_row_that_the_table_refuses_waits_until_the_table_is_changed(weir, postgres):
    feed = Feed(weir, postgres, watch=False)
    postgres.sql("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 99)")
    feed.land(100)
    for _ in range(2):
        assert 'violates check constraint "small"' in weir.run(status=1).stderr
    assert feed.shown() == 0

    postgres.sql("ALTER TABLE t DROP CONSTRAINT small")
    weir.run()

    feed.audit()


def test_a_lost_log_stops_the_unit_until_its_marker_is_deleted(weir, postgres):
    feed = Feed(weir, postgres, watch=False)
    feed.land(10)
    weir.run()
    shutil.rmtree(weir.data / "units")

    assert "restore the log, or `reset` the unit" in weir.run(status=1).stderr
    feed.audit()

    postgres.sql("TRUNCATE t, weir_markers")
    weir.run()
    feed.audit()


@pytest.mark.parametrize("change", ["DROP TABLE weir_markers", "UPDATE weir_markers SET entry = entry - 1"])
def test_a_database_that_was_restored_from_an_older_copy_stops_the_unit(weir, postgres, change):
    feed = Feed(weir, postgres, watch=False)
    feed.land(10)
    weir.run()
    postgres.sql(change)
    feed.land(10)

    assert "restored from an older copy" in weir.run(status=1).stderr
    assert feed.shown() == 10
