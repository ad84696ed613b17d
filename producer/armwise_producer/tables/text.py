"""A text file, plain or packed, in the encoding that chardet finds."""

import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import chardet

from armwise.errors import ArmwiseError

BLOCK = 4_000_000  # characters
MAX_LINE = 1_000_000

_SAMPLE_BYTES = 4_000_000
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]  # what ad platforms and Excel write
_ASCII = bytes(range(128))  # the same in UTF-8 and Windows-1252, so no evidence for either


class TextFile:
    def __init__(self, path: Path, opener: Callable[..., Any]) -> None:
        """`opener` takes a mode and an encoding, as `Path.open` does."""
        self.name, self._opener, self.encoding = str(path), opener, None
        with self.open("rb") as file:
            sample = file.read(_SAMPLE_BYTES).lstrip(_ASCII)
        self.encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
        if self.encoding is None:
            raise ArmwiseError(f"{path}: this is not text; export the table as CSV, JSON Lines, Parquet or xlsx")

    @contextmanager
    def open(self, mode: str = "rt") -> Iterator[Any]:
        try:
            with self._opener(mode, encoding=self.encoding) as file:
                yield file
        except UnicodeDecodeError as error:
            near = ascii(error.object[max(error.start - 15, 0) : error.end + 15])[1:]
            raise ArmwiseError(f"{self.name}: the text is not {self.encoding} near {near}; save it as UTF-8") from None
        except UnicodeError as error:
            raise ArmwiseError(f"{self.name}: {error}; save it as UTF-8") from None
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile):
            raise ArmwiseError(f"{self.name}: the packed file is cut short or damaged; copy it again") from None

    def block(self, file: TextIO, size: int) -> str:
        """The next `size` characters and the rest of their last line, ending in a newline. Empty at the file's end."""
        block, rest = file.read(size), file.readline(MAX_LINE)
        if len(rest) == MAX_LINE:
            raise ArmwiseError(f"{self.name}: a line is longer than {MAX_LINE:,} characters; is this a table?")
        block += rest
        return block + "\n" if block and not block.endswith("\n") else block


def only_member(archive: Path) -> Callable[..., Any] | None:
    """An opener for the one file in a zip archive, as Microsoft Advertising sends. A workbook holds several."""
    try:
        (member,) = zipfile.Path(archive).iterdir()
        member.open("rb").close()
    except (ValueError, OSError, RuntimeError, zipfile.BadZipFile):  # RuntimeError: it needs a password
        return None
    return lambda mode, encoding: member.open("rb") if mode == "rb" else member.open(encoding=encoding)
