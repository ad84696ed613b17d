"""Writes output files whole or not at all, and names the file when that fails."""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from armwise.errors import ArmwiseError


@contextmanager
def replacing(path: Path, *also: type[Exception]) -> Iterator[Path]:
    """Yield the path of a draft, which replaces `path` when the block ends.

    After an error, Ctrl-C or SIGTERM, the old file is as it was and the draft is gone. The draft has a temporary folder
    to itself, where the caller may keep other working files. `also` is as for `writing`.
    """
    with writing(path, *also), _exiting_on_sigterm():
        is_stream = path.exists() and not path.is_file()  # such as /dev/stdout, which must not be replaced
        target = path.resolve()
        with TemporaryDirectory(prefix=".armwise-", dir=None if is_stream else target.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            with draft.open("rb+") as file:
                if is_stream:
                    with path.open("wb") as stream:
                        shutil.copyfileobj(file, stream)
                    return
                os.fsync(file.fileno())  # some file systems report a full disk only now
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


@contextmanager
def writing(path: Path, *also: type[Exception], fix: str = "name another path") -> Iterator[None]:
    """Turn a failure to write `path` into one line. `also` are what a library raises in place of OSError."""
    failures: tuple[type[Exception], ...] = (OSError, *also)
    try:
        yield
    except failures as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0].rpartition(": ")[2]
        raise ArmwiseError(f"{path}: cannot be written ({reason}); make room there, or {fix}") from None


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends Python with no clean-up. A handler that the program has set is left alone."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
