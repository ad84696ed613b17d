"""Tells a tool's caller how far the tool has got."""

from collections.abc import Callable, Iterable, Iterator

from armwise.storage.log import Records, Span

Progress = Callable[[str], None]  # takes a line for people to read


def no_progress(line: str) -> None:
    pass


def reporting(scan: Iterable[Records], span: Span, task: str, progress: Progress) -> Iterator[Records]:
    """Pass a scan of this span through."""
    for records in scan:
        yield records
        progress(f"{task}: {records.next_offset - span.start:,} of {span.end - span.start:,} records")
