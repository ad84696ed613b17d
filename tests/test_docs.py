"""The manual's `sh` and `python` blocks run, in order, beside a consumer and a server. Its links lead somewhere."""

import re
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from armwise.config.settings import Settings
from armwise_app.cli import COMMANDS
from tests.servers import free_port, wait_until

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, armwise, consumer, tmp_path):
    port, examples = free_port(), "".join(code for _, code in blocks(page))
    token = {"ARMWISE_TOKEN": "the-token-that-compose-made"} if "$ARMWISE_TOKEN" in examples else {}
    if "localhost:8000" in examples:
        armwise.start("serve", "--port", port, env=token)
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/readyz"), "the server")
    for language, code in blocks(page):
        command = [*INTERPRETERS[language], code.replace("localhost:8000", f"localhost:{port}")]
        done = subprocess.run(command, env=armwise.env | token, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_has_every_command_and_setting():
    text = (ROOT / "docs" / "reference.md").read_text() + (ROOT / "docs" / "connecting.md").read_text()
    names = [f"armwise {name}" for name in COMMANDS] + [f"ARMWISE_{name.upper()}" for name in Settings.model_fields]
    assert [name for name in names if name not in text] == []
