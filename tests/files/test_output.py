"""A write that fails is named by its file."""

import os
import resource
import sys
import tempfile
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from armwise.errors import ArmwiseError
from armwise_app.cli import armwise
from armwise_consumer.tools.export import export
from armwise_producer.matrix import open_matrix
from tests.audit.logs import World, impression


@contextmanager
def room_for(size):
    """Writing any file past `size` bytes fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with patch.object(sys, "dont_write_bytecode", True):  # an import would leave its cache cut short
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


def run(*arguments):
    CliRunner().invoke(armwise, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("command", ["demo", "compare"])
def test_a_report(tmp_path, command):
    with pytest.raises(ArmwiseError, match=r"out\.html: cannot be written \(File too large\)"), room_for(100):
        run(command, "--rounds", 20, "--policy", "uniform", "--report", tmp_path / "out.html")


def test_the_rounds(tmp_path):
    with pytest.raises(ArmwiseError, match=r"out\.csv: cannot be written"), room_for(100):
        run("demo", "--rounds", 20, "--policy", "uniform", "--report", os.devnull, "--csv", tmp_path / "out.csv")


def test_a_folder_that_is_read_only_is_refused_before_playing(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # as tests may run as root
    with pytest.raises(ArmwiseError, match=r"out\.html: its folder cannot be written to; .* with --report"):
        run("demo", "--report", tmp_path / "out.html")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_export_which_keeps_the_one_before(write, tmp_path, name):
    world, path = World(), write("before", name)
    world.send(impression("a"))
    with pytest.raises(ArmwiseError, match=rf"{name}: cannot be written \(File too large"), room_for(100):
        export(world.log, world.store, "suv", path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "before"


def test_a_datasets_temporary_copy(write):
    path, folder = write("A,B\n" + "0,1\n" * 200), tempfile.gettempdir()
    with pytest.raises(ArmwiseError, match=f"{folder}: cannot be written .* set TMPDIR"), room_for(100):
        open_matrix(path)
