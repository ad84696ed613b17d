"""The manual's `sh` and `python` blocks run, in order, beside a consumer and a server. Its links lead somewhere."""

import re
from pathlib import Path

import pytest

from armwise.config.settings import Settings
from armwise_app.cli import COMMANDS
from tests.manual import blocks, run_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page != TUTORIAL], ids=lambda p: p.name)
def test_the_examples_run(page, armwise, consumer, tmp_path):
    run_examples(page, armwise, tmp_path)


def test_the_tutorial_learns_which_ad_earns_most_on_each_device(armwise, consumer, tmp_path):
    printed = run_examples(TUTORIAL, armwise, tmp_path)
    favourites = re.findall(r"^(mobile|desktop) \[\('(\w+)'", printed, re.MULTILINE)
    assert favourites == [("mobile", "App"), ("desktop", "Sofa")]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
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


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []
