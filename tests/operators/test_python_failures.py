"""Python that raises, hangs or dies is noticed, loses nothing, and does not outlive its worker."""

from pathlib import Path

import pytest
from connectors.pushed import roll, send, start, uploads
from harness.minio import eventually
from operators.snippets import FIVE, ID, NOTED, declare, giving, notes, python, until_saved

# It misbehaves for as long as there is a file named `broken`, once it has changed its state.
NUMBERING = """\
import os, signal, threading, time
def number(rows, state):
    first = state.get("seen", 0)
    state["seen"] = first + len(rows)
    if os.path.exists("broken"):
        fail()
    return {"id": rows["id"], "note": [str(n) for n in range(first, state["seen"])]}
def fail():
    """
FAULTS = {
    "exception": ("1 / 0", ["line 9 of `rows-2`: ZeroDivisionError", "Traceback", "line 6, in number", "1 / 0"]),
    "hang": ("time.sleep(600)", ["rows-2", "did not answer within the `pythonTimeout` of 3s"]),
    "kill": ("os.kill(os.getpid(), signal.SIGKILL)", ["rows-2", "Python's process has ended", "SIGKILL"]),
    "thread": (
        "threading.Thread(target=lambda: {}['k']).start()",
        ["a thread has failed: line 9 of `rows-2`: KeyError"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_shows_in_status_and_loses_nothing(weir, fault):
    code, words = FAULTS[fault]
    timeout = "3s" if fault == "hang" else None
    declare(weir, {"rows": (NOTED, *uploads(), python("apply", NUMBERING + code))}, pythonTimeout=timeout)
    server, unit = start(weir)
    send(server, range(3))
    until_saved(weir, 3)

    broken = Path(weir.land("broken", ""))
    send(server, range(3, 6))
    eventually(lambda: all(word in unit.status()["message"] for word in words), interval=0.02)
    broken.unlink()
    send(server, range(6, 9))
    roll(unit)

    assert notes(weir) == [(number, str(number)) for number in range(9)]


def test_a_mistake_is_named(weir):
    cases = {
        "syntax": (python("map", "def f(rows):\n    return (]"), "line 2 of `syntax-1`: SyntaxError"),
        "absent": (python("map", "import nowhere\ndef f(rows): pass"), "line 1 of `absent-1`: ModuleNotFoundError"),
        "number": (giving("map", "3"), "a dict of columns or a list of dicts, not int"),
        "short": (giving("filter", "[True]"), "one boolean, or one for each of its 5 rows"),
        "unnamed": (giving("map", "{'other': [1]}"), "`returns` can name its columns"),
        "exits": (giving("map", "__import__('sys').exit(3)"), "line 2 of `exits-1`: SystemExit: 3"),
        "unsaved": (giving("map", "weir.state.update(f=lambda: 1)"), "its state cannot be pickled"),
    }
    units = {name: (ID, FIVE, node) for name, (node, _) in cases.items()}
    declare(weir, units | {"sound": (NOTED, python("readExpression", "def f(): return [{'id': 1, 'note': 'a'}]"))})
    errors = [line for line in weir.run(status=1).stderr.splitlines() if line.startswith("error: ")]

    for name, (_, words) in cases.items():
        assert any(f"{name}-1" in error and words in error for error in errors), errors
    assert notes(weir, "sound") == [(1, "a")]


def test_an_exception_in_the_global_code_has_its_line(weir):
    declare(weir, {"rows": (ID, FIVE)}, "a = 1\nb = c")
    assert "line 2 of `globalCode`: NameError" in weir.run(status=1).stderr


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


# The sum never lets another of Python's threads run.
@pytest.mark.parametrize("end, work", [("stop", "None"), ("kill", "None"), ("kill", "sum(range(10**10))")])
def test_the_process_ends_with_its_worker(weir, end, work):
    code = "import os, threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()"
    node = giving("map", f"print('in process', os.getpid(), 'now') or {work}")
    declare(weir, {"rows": (ID, *uploads(), node)}, code)
    server, _ = start(weir)
    send(server, [1])
    pid = eventually(lambda: " now" in server.output() and server.output().split("in process ")[1].split()[0])
    assert is_running(pid)

    getattr(server, end)()
    eventually(lambda: not is_running(pid), timeout=20)
