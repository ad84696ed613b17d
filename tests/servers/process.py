"""A server as a child process, with a folder for its data and its output."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

HOST = "127.0.0.1"

# Below the range that outgoing connections draw from, so that a stopped server finds its port still free.
# Each of pytest's workers has ports of its own, for the same reason.
_worker = int(os.getenv("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_own = range(12_000 + _worker, 32_000, int(os.getenv("PYTEST_XDIST_WORKER_COUNT", "1")))
_ports = iter(random.SystemRandom().sample(_own, len(_own)))


def free_port():
    for port in _ports:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)):
                return port
    raise RuntimeError("no port is free")


def wait_until(condition, what="the condition", timeout=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


def program(name):
    if path := shutil.which(name):
        return path
    raise RuntimeError(f"{name} is not installed; `make setup` installs it, or says how to")


class Server:
    """Keeps its port and its data from one `start` to the next. `config` may be changed in between."""

    READY: str  # what the server prints once it serves

    def __init__(self, config):
        self.config = config
        self.folder = Path(tempfile.mkdtemp(prefix=f"armwise-{type(self).__name__.lower()}-"))
        self._process = None

    def command(self):
        raise NotImplementedError

    @property
    def pid(self):
        return self._process.pid

    @property
    def output(self):
        """What it has printed since it last started."""
        return (self.folder / "output").read_text(errors="replace")

    def launch(self):
        """Start, without waiting."""
        with (self.folder / "output").open("w") as output:
            self._process = subprocess.Popen(self.command(), cwd=self.folder, stdout=output, stderr=output)

    def wait_until_ready(self):
        wait_until(lambda: self.READY in self.output or self._process.poll() is not None, type(self).__name__, 180)
        if self._process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} did not start:\n{self.output[-3000:]}")

    def start(self):
        self.launch()
        self.wait_until_ready()

    def stop(self):
        """Shut down cleanly."""
        self._process.terminate()
        self.thaw()
        self._process.wait()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        """Answer nothing, but keep connections open."""
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)  # its other threads go on serving until one of them has taken the signal

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def close(self):
        if self._process:
            self.kill()
        shutil.rmtree(self.folder)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()
