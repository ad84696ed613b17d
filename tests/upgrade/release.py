"""Calls the functions of `old_program.py`, in a process that runs on release 0.1."""

import json
import subprocess
import sys
from pathlib import Path

from tests.commands import Armwise


class OldProgram(Armwise):
    def __init__(self, settings, env, folder):
        super().__init__(settings, folder, [sys.executable, str(Path(__file__).with_name("old_program.py"))])
        self._process = self.start(env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def call(self, function, *arguments):
        print(json.dumps([function, *arguments]), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, f"the program on release 0.1 died in {function}{arguments}"
        return json.loads(answer)

    def __exit__(self, *_):
        self._process.kill()  # its `consume` has left a handler that ignores SIGTERM
        super().__exit__()
