"""A shell that is typed into, one command at a time."""

import contextlib
import os
import signal
import subprocess
import threading

END = "the command ended with "
# No page takes nearly this long. It turns a command that hangs into a failure.
PATIENCE = 120


class Shell:
    """Leaving the `with` block ends whatever it has started."""

    def __init__(self, folder, env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.bash = subprocess.Popen(["bash"], cwd=folder, env=env, encoding="utf-8", start_new_session=True, **pipes)
        self.timer = threading.Timer(PATIENCE, self.kill)

    def __enter__(self):
        self.timer.start()
        return self

    def __exit__(self, *_):
        self.timer.cancel()
        self.kill()
        self.bash.communicate()

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.bash.pid, signal.SIGKILL)

    def run(self, command):
        """The exit status, and all that was printed."""
        print(f'{{ {command}\n}} </dev/null; echo "{END}$?"', file=self.bash.stdin, flush=True)
        printed = ""
        for line in self.bash.stdout:
            rest, ended, status = line.partition(END)
            printed += rest
            if ended:
                return int(status), printed
        raise RuntimeError(f"the shell ended during `{command}`: {printed}")
