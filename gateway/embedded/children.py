"""Child processes that are restarted when they die, and that never outlive Drover.

Each child runs in a session of its own, so a terminal's Ctrl-C reaches only Drover, which stops them
in order. For the case where Drover gets no chance to, each has a tether: a shell that waits for the
end of a pipe which only Drover holds open, and then kills the child. That works on macOS too.
"""

import logging
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gateway.errors import SetupError

log = logging.getLogger(__name__)

MAX_LOG_BYTES = 10 * 2**20
QUOTED_LOG_LINES = 12
FIRST_BACKOFF = 0.25
MAX_BACKOFF = 15.0
STEADY_AFTER = 30.0
_TICK = 0.25


class Child:
    """One program. From `start` to `stop`, `tend` keeps it running. Safe to use from any thread."""

    def __init__(self, command: Sequence[str], log_file: Path, *, lock_fd: int, grace: float) -> None:
        self.name = Path(command[0]).name
        self._command = command
        self._log_file = log_file
        self._lock_fd = lock_fd
        self._grace = grace
        self._mutex = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._tether: subprocess.Popen[bytes] | None = None
        self._wanted = False
        self._started_at = 0.0
        self._restart_at = 0.0
        self._backoff = FIRST_BACKOFF

    @property
    def running(self) -> bool:
        with self._mutex:
            return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        with self._mutex:
            self._wanted = True
            if self._process is None:
                self._spawn()

    def stop(self) -> None:
        with self._mutex:
            self._wanted = False
            try:
                if self._process:
                    self._process.terminate()
                    with suppress(subprocess.TimeoutExpired):
                        self._process.wait(self._grace)
            finally:
                self._reap()

    def kill(self) -> None:
        with self._mutex:
            if self._process:
                self._process.kill()
                self._process.wait()

    def tend(self) -> None:
        with self._mutex:
            now = time.monotonic()
            if self._process is None:
                if self._wanted and now >= self._restart_at:
                    self._back_off(now)
                    self._spawn()
            elif (status := self._process.poll()) is not None:
                log.warning("%s exited with status %d; restarting it (%s)", self.name, status, self._log_file)
                self._reap()
                if now - self._started_at > STEADY_AFTER:
                    self._backoff = FIRST_BACKOFF
                self._back_off(now)
            elif self._log_file.stat().st_size > MAX_LOG_BYTES:
                self._rotate_log()

    def failure(self, what: str) -> SetupError:
        """An error that says what went wrong with this program and quotes the end of its log."""
        lines = self._log_file.read_text(errors="replace").splitlines()[-QUOTED_LOG_LINES:]
        quoted = "".join(f"\n  {line[:400]}" for line in lines)
        return SetupError(f"{self.name} {what}. The end of {self._log_file}:{quoted}")

    def _back_off(self, now: float) -> None:
        self._restart_at = now + self._backoff
        self._backoff = min(self._backoff * 1.5, MAX_BACKOFF)

    def _spawn(self) -> None:
        # etcd reads ETCD_* as flags, and refuses to start when one is also on its command line.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ETCD_")}
        try:
            with self._log_file.open("ab") as output:
                self._rotate_log()
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=environment,
                    start_new_session=True,
                    # The directory stays locked until the last process that writes to it is gone.
                    pass_fds=[self._lock_fd],
                )
            self._tether = subprocess.Popen(
                ["/bin/sh", "-c", 'read -r _; kill -KILL "$1"', "drover-tether", str(self._process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            self._reap()
            raise SetupError(f"cannot run {self._command[0]}: {error}") from error
        self._started_at = time.monotonic()

    def _reap(self) -> None:
        for process in (self._process, self._tether):
            if process:
                with process:
                    process.kill()
        self._process = self._tether = None

    def _rotate_log(self) -> None:
        # Copied, not renamed: a running child keeps appending to the file it was given.
        shutil.copyfile(self._log_file, f"{self._log_file}.1")
        os.truncate(self._log_file, 0)


class Supervisor(threading.Thread):
    """Tends children until it is closed."""

    def __init__(self, children: Sequence[Child]) -> None:
        super().__init__(name="control-plane-supervisor", daemon=True)
        self._children = children
        self._closed = threading.Event()

    def run(self) -> None:
        while not self._closed.wait(_TICK):
            for child in self._children:
                try:
                    child.tend()
                except (SetupError, OSError) as error:
                    log.error("cannot look after %s: %s", child.name, error)

    def close(self) -> None:
        self._closed.set()
        self.join()
