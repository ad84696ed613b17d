"""Release 0.1, taken from this repository's history, and real servers that it has filled."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.upgrade.release import OldProgram

RELEASE = "2e0bc77"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The folder that holds its files. It needs no package that today's code does not."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[2], capture_output=True)
    assert archive.returncode == 0, f"this clone lacks commit {RELEASE}; run `git fetch --unshallow`"
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"partitions": 2})


@pytest.fixture
def old_env(release):
    """With this in its environment, a Python program imports the release."""
    return {"PYTHONPATH": os.pathsep.join(str(release / part) for part in ("bandit", "consumer", "producer", "app"))}


@pytest.fixture
def old(settings, old_env, tmp_path):
    with OldProgram(settings, old_env, tmp_path) as program:
        yield program
