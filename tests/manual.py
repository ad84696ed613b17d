"""Runs the `sh` and `python` blocks of a page of the manual."""

import re
import subprocess
import sys
import urllib.request
from contextlib import suppress

from tests.servers import free_port, wait_until

INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True


def run_examples(page, armwise, folder):
    """In order, and beside a server if they call one. A consumer must be running. Returns what they printed."""
    port, examples = free_port(), "".join(code for _, code in blocks(page))
    token = {"ARMWISE_TOKEN": "the-token-that-compose-made"} if "$ARMWISE_TOKEN" in examples else {}
    token |= {"ARMWISE_ADMIN_TOKEN": "the-admin-token"} if "$ARMWISE_ADMIN_TOKEN" in examples else {}
    if "localhost:8000" in examples:
        armwise.start("serve", "--port", port, env=token)
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/readyz"), "the server")
    printed = ""
    for language, code in blocks(page):
        command = [*INTERPRETERS[language], code.replace("localhost:8000", f"localhost:{port}")]
        done = subprocess.run(command, env=armwise.env | token, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"
        printed += done.stdout
    return printed
