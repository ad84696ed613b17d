"""A write that fails is named by its file, keeps the old file, and leaves nothing behind."""

import os
import resource
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from armwise.errors import ArmwiseError
from armwise.files.output import replacing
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
def test_a_report_which_keeps_the_one_before(write, tmp_path, command):
    before = write("the old report", "out.html")
    with pytest.raises(ArmwiseError, match=r"out\.html: cannot be written \(File too large\)"), room_for(100):
        run(command, "--rounds", 20, "--policy", "uniform", "--report", before)
    assert (list(tmp_path.iterdir()), before.read_text()) == ([before], "the old report")


def test_the_rounds(tmp_path):
    with pytest.raises(ArmwiseError, match=r"out\.csv: cannot be written"), room_for(500_000):
        run("demo", "--rounds", 50_000, "--policy", "uniform", "--report", os.devnull, "--csv", tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())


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


def test_a_full_disk_keeps_the_old_file(write, tmp_path):
    path = write("before")
    with pytest.raises(ArmwiseError, match="cannot be written"), room_for(100), replacing(path) as draft:
        draft.write_text("x" * 200)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "before"


def test_sigterm_keeps_the_old_file(write, tmp_path):
    path = write("before")
    program = """
import pathlib, signal, sys
from armwise.files.output import replacing
with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.run([sys.executable, "-c", program, path], check=False).returncode == 143
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "before"


def test_a_replaced_file_keeps_its_permissions_and_the_link_to_it(write, tmp_path):
    path, link = write("before"), tmp_path / "latest.csv"
    path.chmod(0o640)
    link.symlink_to(path)
    with replacing(link) as draft:
        draft.write_text("after")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("after", 0o640, True)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with replacing(pipe) as draft:
        draft.write_text("after")
    assert os.read(reader, 10) == b"after" and pipe.is_fifo()
    os.close(reader)
