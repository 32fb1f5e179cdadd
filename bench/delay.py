"""A loopback proxy that holds each request back, as distance would. The kernel moves the bytes.

Its arguments are the server's port and the delay in seconds. It prints its own port.
"""

import fcntl
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

PIPE_BYTES = 1 << 20


def forward(source: socket.socket, target: socket.socket, before_each: Callable[[], None]) -> None:
    outlet, inlet = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    with suppress(OSError):
        while waiting := os.splice(source.fileno(), inlet, PIPE_BYTES):
            before_each()
            while waiting:
                waiting -= os.splice(outlet, target.fileno(), waiting)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
    os.close(outlet)
    os.close(inlet)


def relay(client: socket.socket, port: int, delay: float) -> None:
    # In HTTP/1.1, the first bytes after an answer start a request.
    is_answered = threading.Event()
    is_answered.set()

    def hold() -> None:
        if is_answered.is_set():
            is_answered.clear()
            time.sleep(delay)

    with client, socket.create_connection(("127.0.0.1", port)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = threading.Thread(target=forward, args=(server, client, is_answered.set))
        answers.start()
        forward(client, server, hold)
        answers.join()


def main() -> None:
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            client, _ = listener.accept()
            threading.Thread(target=relay, args=(client, int(sys.argv[1]), float(sys.argv[2]))).start()


if __name__ == "__main__":
    main()
