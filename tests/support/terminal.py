"""The `evolog` command on a real pseudo-terminal."""

import os
import pty
import select
import subprocess
import termios
import time
from contextlib import suppress
from pathlib import Path

from support.runs import EVOLOG


class Terminal:
    def __init__(self, *arguments, size=(80, 24), controlling=True, **variables):
        """Unless the terminal is `controlling`, the command gets no SIGHUP when it is closed."""
        self.master, slave = pty.openpty()
        termios.tcsetwinsize(slave, size[::-1])
        inherited = {name: value for name, value in os.environ.items() if name not in _OF_A_TERMINAL}
        self.process = subprocess.Popen(
            ["setsid", *["--ctty"] * controlling, *EVOLOG, *map(str, arguments)],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=inherited | {"TERM": "xterm-256color"} | variables,
        )
        os.close(slave)
        self.output = bytearray()
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self, seconds):
        """Whatever comes first within that time."""
        with suppress(OSError):  # The command has closed its end.
            if select.select([self.master], [], [], seconds)[0]:
                data = os.read(self.master, 1 << 20)
                self.output += data
                return data
        return b""

    def expect(self, words, seconds=120):
        """Wait for words that come after those last expected."""
        give_up = time.monotonic() + seconds
        while (found := self.output.find(words.encode(), self._seen)) < 0:
            waiting = self.read(0.05) or self.process.poll() is None or self.read(0)
            assert waiting and time.monotonic() < give_up, (
                f"no {words!r} in {self.output[-3000:].decode(errors='replace')}"
            )
        self._seen = found + len(words.encode())

    def pass_over(self):
        """Expect nothing of what has come so far."""
        self._seen = len(self.output)

    def finish(self):
        """The exit status."""
        give_up = time.monotonic() + 120
        while (self.read(0.05) or self.process.poll() is None) and time.monotonic() < give_up:
            time.sleep(0.001)
        return self.process.wait(1)

    @property
    def cpu_seconds(self):
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


_OF_A_TERMINAL = ("COLUMNS", "LINES", "COLORTERM", "NO_COLOR")
