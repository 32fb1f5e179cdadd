"""Runs a pipeline's Python for its worker, and is the module `weir` to that code. process.rs describes the messages."""

import ast
import builtins
import contextlib
import inspect
import json
import linecache
import os
import pickle
import queue
import signal
import socket
import sys
import threading
import traceback
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

Hook = Callable[..., Any]
Head = dict[str, Any]
Reply = tuple[Head, list[Any]]

GLOBAL = "globalCode"
EVENTS = ("start", "checkpoint", "recover", "finish")
FRAMES_SHOWN = 8
LONGEST_ERROR = 4000
ROWS_AT_ONCE = 32_768
PR_SET_PDEATHSIG = 1


def send(channel: socket.socket, head: Head, blobs: Sequence[Any] = ()) -> None:
    text = json.dumps({**head, "sizes": [len(blob) for blob in blobs]}).encode()
    for part in (len(text).to_bytes(8, "little") + text, *blobs):
        channel.sendall(part)


def read(channel: socket.socket, into: Any) -> Any:
    """The worker has gone if it closes a channel."""
    rest = memoryview(into)
    while len(rest):
        try:
            count = channel.recv_into(rest, 0, socket.MSG_WAITALL)
        except ConnectionError:
            count = 0
        if count == 0:
            os._exit(0)
        rest = rest[count:]
    return into


def receive(channel: socket.socket) -> Reply:
    head = json.loads(read(channel, bytearray(int.from_bytes(read(channel, bytearray(8)), "little"))))
    return head, [read(channel, pa.allocate_buffer(size)) for size in head["sizes"]]


# Code that never lets go of the interpreter would not see a channel close. Linux can end it with the worker.
with contextlib.suppress(ImportError, AttributeError):
    import ctypes

    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

calls, publishing = socket.socket(fileno=os.dup(0)), socket.socket(fileno=os.dup(1))
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
try:
    import pyarrow as pa
except ImportError as missing:
    send(calls, {"error": f"{sys.executable} needs the package pyarrow: {missing}"})
    sys.exit(1)


class Misuse(Exception):
    """It needs no traceback."""


def as_table(rows: Any) -> Any:
    package = type(rows).__module__.split(".")[0]
    if package == "polars":
        return rows.lazy().collect().to_arrow()
    if package == "pandas":
        frame = rows.to_frame() if rows.ndim == 1 else rows
        return pa.Table.from_pandas(frame, preserve_index=any(name is not None for name in frame.index.names))
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return pa.table({name: [row.get(name) for row in rows] for name in {key: 0 for row in rows for key in row}})
    if isinstance(rows, dict) or hasattr(rows, "__arrow_c_stream__"):
        return pa.table(rows)
    raise Misuse(f"rows must be Arrow, pandas, Polars, a dict of columns or a list of dicts, not {type(rows).__name__}")


def streams(rows: Any) -> list[Any]:
    table = None if rows is None else as_table(rows)
    if table is None or table.num_rows == 0:
        return []
    size = pa.MockOutputStream()
    for sink in (size, None):
        sink = sink or pa.FixedSizeBufferWriter(stream := pa.allocate_buffer(size.size()))
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    return [stream]


@dataclass
class Node:
    name: str
    module: types.ModuleType
    hooks: dict[str, list[Hook]] = field(default_factory=lambda: {event: [] for event in EVENTS})
    state: dict[Any, Any] = field(default_factory=dict)
    function: Any = None
    entry: str = "rows"
    takes_state: bool = False
    table: Any = None
    is_open: bool = False


nodes: dict[str, Node] = {}
running = threading.local()
thread_failures: list[str] = []


def current() -> Node:
    """A thread that the code starts belongs to the global code."""
    return getattr(running, "node", None) or nodes[GLOBAL]


def load(name: str, code: str) -> Node:
    """Runs code in a module of its own, which sees the global code's names as it does the built-in ones."""
    module = types.ModuleType("weir_" + "".join(letter if letter.isalnum() else "_" for letter in name))
    if name == GLOBAL:
        vars(module).update(vars(builtins) | vars(module), weir=weir)
    else:
        vars(module)["__builtins__"] = vars(nodes[GLOBAL].module)
    node = running.node = nodes[name] = Node(name, module)
    sys.modules[module.__name__], file = module, f"<node {name}>"
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    tree = ast.parse(code, file)
    exec(compile(tree, file, "exec"), vars(module))
    defined = (vars(module).get(part.name) for part in tree.body if isinstance(part, ast.FunctionDef))
    node.function = next((it for it in defined if all(it not in hooks for hooks in node.hooks.values())), None)
    if node.function is None and name != GLOBAL:
        raise Misuse("its Python defines no function")
    return node


def begin(head: Head, _: list[Any]) -> Reply:
    load(GLOBAL, head["code"] or "")
    return {}, []


def evaluate(head: Head, _: list[Any]) -> Reply:
    node = nodes.get(head["node"])
    running.node = node = node if node and node.function else load(head["node"], head["code"])
    rows = node.function()
    batches = [] if rows is None else as_table(rows).to_batches(ROWS_AT_ONCE)
    return {}, [stream for batch in batches for stream in streams(batch)]


def open_node(head: Head, blobs: list[Any]) -> Reply:
    if head["entry"] == "global":
        node = running.node = nodes[GLOBAL]
        if node.is_open:
            return {"isStale": bool(node.hooks["checkpoint"] or node.state), "finishes": bool(node.hooks["finish"])}, []
    else:
        node = load(head["node"], head["code"])
        parameters = inspect.signature(node.function).parameters.values()
        required = [it for it in parameters if it.default is it.empty or it.name == "state"]
        positional = [it for it in required if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)]
        node.entry, node.takes_state = head["entry"], len(positional) > (2 if head["entry"] == "merge" else 1)
    if blobs:
        state, values = pickle.loads(b"".join(blobs))
        node.state.clear()
        node.state.update(state)
        for hook, value in zip(node.hooks["recover"], values or [None] * len(node.hooks["recover"]), strict=False):
            hook(*[value][: len(inspect.signature(hook).parameters)])
    for hook in node.hooks["start"]:
        hook()
    node.is_open = True
    return {"finishes": bool(node.hooks["finish"])}, []


def kept_by(table: Any, verdict: Any) -> Any:
    if not hasattr(verdict, "__len__") and verdict is not None:
        return table if getattr(verdict, "as_py", lambda: verdict)() else None
    mask = verdict if verdict is None or isinstance(verdict, pa.Array | pa.ChunkedArray) else pa.array(verdict)
    if mask is None or mask.type not in (pa.bool_(), pa.null()) or len(mask) != table.num_rows:
        raise Misuse(f"a filter must return one boolean, or one for each of its {table.num_rows} rows")
    return table.filter(mask.cast(pa.bool_()))


def process(_: Head, blobs: list[Any]) -> Reply:
    node = current()
    rows, *table = (pa.ipc.open_stream(blob).read_all() for blob in blobs)
    node.table = table[0] if table else node.table
    result = node.function(rows, *[node.table] * (node.entry == "merge"), *[node.state] * node.takes_state)
    return {}, streams(kept_by(rows, result) if node.entry == "filter" else result)


def save(_: Head, __: list[Any]) -> Reply:
    node = current()
    values = [hook() for hook in node.hooks["checkpoint"]]
    try:
        return {}, [pickle.dumps((node.state, values), protocol=5)] if node.state or values else []
    except Exception as error:
        raise Misuse(f"its state cannot be pickled for a checkpoint: {error}") from None


def finish(_: Head, __: list[Any]) -> Reply:
    results = [hook() for hook in current().hooks["finish"]]
    return {}, [stream for rows in results if current().name != GLOBAL for stream in streams(rows)]


def check(_: Head, __: list[Any]) -> Reply:
    if thread_failures:
        send(calls, {"error": f"a thread has failed: {thread_failures[0]}"})
        os._exit(1)
    return {}, []


def described(error: BaseException) -> str:
    """Starts with the line of the pipeline's own code that it was last in."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != "<string>"]
    own = [(frame.filename, frame.lineno) for frame in frames if frame.filename.startswith("<node ")]
    own += [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
    places = (f"line {line} of `{file.removeprefix('<node ').removesuffix('>')}`: " for file, line in own[-1:])
    cause = error.msg if isinstance(error, SyntaxError) else error
    summary = "".join(places) + (str(error) if isinstance(error, Misuse) else f"{type(error).__name__}: {cause}")
    shown = frames if len(frames) <= FRAMES_SHOWN else frames[: FRAMES_SHOWN // 2] + frames[-FRAMES_SHOWN // 2 :]
    trace = "\nTraceback (most recent call last):\n" + "".join(traceback.format_list(shown)) if frames else ""
    return (summary[: LONGEST_ERROR // 2] + trace)[:LONGEST_ERROR].rstrip().encode(errors="replace").decode()


publish_lock = threading.Lock()
publish_answers: queue.SimpleQueue[Head] = queue.SimpleQueue()


def publish(callback: str, rows: Any, key: str | None = None) -> None:
    """Sends rows to the `readCallback` of this name, and returns once they are durable."""
    for stream in streams(rows):
        with publish_lock:
            send(publishing, {"callback": str(callback), "key": None if key is None else str(key)}, [stream])
            refusal = publish_answers.get()["error"]
        if refusal:
            raise RuntimeError(refusal)


def hear_answers() -> None:
    while True:
        publish_answers.put(receive(publishing)[0])


def hook_for(event: str) -> Callable[[Hook], Hook]:
    def register(hook: Hook) -> Hook:
        current().hooks[event].append(hook)
        return hook

    return register


class Weir(types.ModuleType):
    @property
    def state(self) -> dict[Any, Any]:
        return current().state


weir = sys.modules["weir"] = Weir("weir")
vars(weir).update({f"on_{event}": hook_for(event) for event in EVENTS}, publish=publish)
ACTIONS = {
    action.__name__.removesuffix("_node"): action
    for action in (begin, evaluate, open_node, process, save, finish, check)
}


def note_failure(failed: threading.ExceptHookArgs) -> None:
    if failed.exc_type is not SystemExit:
        thread_failures.append(described(failed.exc_value or Exception()))


def main() -> None:
    threading.excepthook = note_failure
    threading.Thread(target=hear_answers, daemon=True).start()
    send(calls, {})
    while True:
        head, blobs = receive(calls)
        running.node = nodes.get(head.get("node", GLOBAL))
        try:
            reply = ACTIONS[head["do"]](head, blobs)
        except BaseException as error:
            reply = {"error": described(error)}, []
        send(calls, *reply)


main()
