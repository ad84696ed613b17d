"""Every example in the manual of release 0.1 runs on today's code. `make upgrade` runs the pages marked `long` too."""

import pytest

from tests.manual import blocks, run_examples

SHORT = ["docs/campaigns.md", "docs/sdk.md"]
LONG = [
    "README.md",
    *(f"docs/{topic}.md" for topic in ("evaluate", "events", "files", "http", "operations", "policies", "replay")),
]


@pytest.mark.parametrize("page", [*SHORT, *(pytest.param(page, marks=pytest.mark.long) for page in LONG)])
def test_the_examples_run(page, release, armwise, consumer, tmp_path):
    run_examples(release / page, armwise, tmp_path)


def test_no_page_with_examples_is_left_out(release):
    assert {str(page.relative_to(release)) for page in release.rglob("*.md") if blocks(page)} == {*SHORT, *LONG}
