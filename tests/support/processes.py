"""Programs that a test runs, with their logs."""

import subprocess
import sys

from kit.testing import wait_for


class Process:
    def __init__(self, log_path, *arguments, env=None):
        self._log_path = log_path
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen([sys.executable, "-u", *map(str, arguments)], stdout=log, stderr=log, env=env)

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def until_logged(self, text, times=1):
        wait_for(lambda: self.log.count(text) >= times or self.popen.poll() is not None, repr(text), timeout=120)
        assert self.log.count(text) >= times, self.log

    def terminate(self):
        self.popen.terminate()
        return self.popen.wait(60)

    def kill(self):
        self.popen.kill()
        self.popen.wait()
