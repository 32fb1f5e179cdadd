"""The trials. Each is written once, for every rig."""

import contextlib
import json
import os
import threading
import time
from random import Random

from connectors.conformance.fleet import at_once
from connectors.conformance.readers import READERS
from connectors.conformance.rig import BATCH, REFUSALS, WRONG, soon
from connectors.conformance.writers import WRITERS, WriteSubscriber

SEED = int(os.environ.get("WEIR_SEED", "1"))


def warm_up(rig):
    rig.send()
    rig.unit.finish(key="first")
    rig.check()


def carry_on(rig):
    """After an upset, the unit takes more input by itself, and has kept its promise."""
    rig.until("Running")
    rig.send()
    rig.unit.finish(key="last")
    rig.check(may_repeat=True)
    assert (rig.status()["phase"], rig.status()["message"]) == ("Running", "")


def never_failed(fleet):
    def check(rig):
        assert [line for line in fleet.said(rig) if " WARN Failed: " in line] == []

    fleet.each(check)


def kill_and_resume(fleet):
    """`kill -9` falls among sends, checkpoints and rolls, and once within a recovery. WEIR_SEED picks other moments."""
    random, killed = Random(SEED), threading.Event()

    def work(rig):
        own = Random(f"{SEED} {type(rig).__name__} {rig.batches}")
        while rig.offer() and not killed.wait(own.uniform(0.1, 0.6)):
            if own.random() < 0.3:
                with contextlib.suppress(*REFUSALS):
                    rig.unit.roll(key=f"after-{rig.batches}")

    fleet.launch()
    fleet.each(warm_up)
    for has_recovered in True, False, True, True:
        killed.clear()
        if has_recovered:
            fleet.each(lambda rig: rig.until("Running"))
        with fleet.meanwhile(work):
            time.sleep(random.uniform(0.5, 2) if has_recovered else random.uniform(0, 0.3))
            fleet.server.kill()
            killed.set()
        fleet.serve()
    fleet.each(carry_on)
    never_failed(fleet)


def roll(fleet):
    """A term has just what was sent before its roll. With `directWrite`, none of that shows until then."""

    def trial(rig):
        rig.send()
        soon(lambda: rig.unit.term(0)["rowsRead"] == BATCH)
        assert not rig.has_direct_write or rig.rows() == []
        for number, more, batches in (0, 1, 2), (1, 3, 3):
            for _ in range(more):
                rig.send()
            term = rig.unit.finish(fromTermId=number, key=f"run-{number}")
            assert (term["id"], term["rowsRead"]) == (number, batches * BATCH)
            rig.check()
        assert [rig.unit.finish(key="run-0")["id"], rig.unit.finish(fromTermId=1)["id"]] == [0, 1]
        assert rig.status()["currentTermId"] == 2

    fleet.launch(direct=True)
    fleet.each(trial)
    never_failed(fleet)


def idle_roll(fleet):
    """A unit with no input rolls when it is asked to; and with `rollOn.idle`, by itself once its input has stopped."""

    def asked(rig):
        for number, batches in enumerate([0, 1, 0]):
            for _ in range(batches):
                rig.send()
            term = rig.unit.finish(fromTermId=number)
            assert (term["id"], term["rowsRead"]) == (number, batches * BATCH)
            rig.check()

    def unasked(rig):
        def finished():
            terms = [rig.unit.term(number) for number in range(rig.status()["currentTermId"])]
            return sum(term["rowsRead"] for term in terms if term["state"] == "finished") == len(rig.sent)

        rig.until("Running")
        rig.send()
        soon(finished)
        rig.check()

    fleet.launch(direct=True)
    fleet.each(asked)
    fleet.server.stop()
    fleet.serve(roll_on={"idle": "500ms"})
    fleet.each(unasked)
    never_failed(fleet)


def slow_writer(fleet):
    """No term finishes while its writer is stalled, unless that is a subscriber, which is dropped instead."""

    def press(rig):
        for _ in range(4):
            rig.send()
        assert rig.unit.finish(fromTermId=1)["rowsRead"] == 4 * BATCH

    def is_held(rig):
        assert rig.unit.term(1)["state"] != "finished"

    fleet.launch()
    fleet.each(warm_up)
    # In turn, since the servers that are paused for the writers are the readers' too.
    for rigs in READERS, [kind for kind in WRITERS if kind is not WriteSubscriber]:
        with contextlib.ExitStack() as pressing, contextlib.ExitStack() as stalls:
            for rig in fleet.rigs:
                if type(rig) in rigs:
                    stalls.enter_context(rig.stalled())
            pressing.enter_context(fleet.meanwhile(press, rigs))
            time.sleep(3)
            fleet.each(is_held, rigs)

    def outrun(rig):
        with rig.stalled():
            press(rig)

    fleet.each(outrun, [WriteSubscriber])
    fleet.each(carry_on)
    never_failed(fleet)


def outage(fleet):
    """Every server goes away with rows in flight. Each unit says why it waits, or refuses what it cannot store."""

    def notice(rig):
        is_taken = not rig.is_fed_by_server and rig.offer()
        if rig.has_inbox:
            assert not is_taken
        else:
            rig.until("Starting", saying="waiting to retry")

    fleet.launch()
    fleet.each(warm_up)
    fleet.each(lambda rig: rig.send())
    servers = {rig.server for rig in fleet.rigs}
    at_once(lambda server: getattr(server, "kill", server.stop)(), servers)
    try:
        fleet.each(notice)
        assert fleet.server.request("/healthz")[0] == 200
    finally:
        at_once(lambda server: server.start(), servers)
    fleet.each(carry_on)
    never_failed(fleet)


def wrong_credentials(fleet):
    """Each unit fails, shows no secret, and carries on once its Secret is mended."""

    def fail_and_mend(rig):
        if not rig.is_fed_by_server:
            rig.offer()
        status = rig.until("Failed")
        assert status["message"] and not status["canRoll"]
        rig.set_secret(is_right=True)
        carry_on(rig)
        shown = json.dumps(status) + fleet.server.output()
        assert WRONG not in shown and list(rig.keys.values())[-1] not in shown

    fleet.launch()
    fleet.each(warm_up)
    fleet.server.stop()
    fleet.each(lambda rig: rig.set_secret(is_right=False))
    fleet.serve()
    fleet.each(fail_and_mend)


TRIALS = [kill_and_resume, roll, idle_roll, slow_writer, outage, wrong_credentials]
