"""Writing files for people. The error of a full disk names no file, so it is named here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from armwise.errors import ArmwiseError


@contextmanager
def writing(path: Path, *also: type[Exception], fix: str = "name another path") -> Iterator[None]:
    """Turn a failure to write `path` into one line. `also` are what a library raises in place of OSError."""
    failures: tuple[type[Exception], ...] = (OSError, *also)
    try:
        yield
    except failures as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0].rpartition(": ")[2]
        raise ArmwiseError(f"{path}: cannot be written ({reason}); make room there, or {fix}") from None
