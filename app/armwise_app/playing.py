"""What the commands that play a dataset share."""

import os
from collections.abc import Callable
from pathlib import Path

import click

from armwise.errors import ArmwiseError
from armwise.files.documents import SUFFIXES
from armwise.files.output import replacing
from armwise_app.terminal import printable
from armwise_producer.generated import ROWS, generate_matrix
from armwise_producer.matrix import Matrix, open_matrix

OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)

_MOST_ROUNDS = 10**8

_OPTIONS = [
    click.argument("dataset", required=False, type=click.Path(path_type=Path)),
    click.option(
        "--rounds",
        type=click.IntRange(1, _MOST_ROUNDS),
        metavar="N",
        help=f"How many rows to play.  [default: all of DATASET, or {ROWS:,} generated ones]",
    ),
    click.option(
        "--delay",
        type=click.IntRange(0, _MOST_ROUNDS),
        default=0,
        metavar="ROUNDS",
        help="Have each click come this long after its impression.",
    ),
    click.option(
        "--click-batch",
        type=click.IntRange(1, _MOST_ROUNDS),
        default=1,
        metavar="ROUNDS",
        help="Hold clicks back and report them this often, each with its own time.",
    ),
    click.option("--seed", type=click.IntRange(min=0), metavar="S", help="Seed the random draws, to repeat a run."),
]


def playing_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def load_matrix(dataset: Path | None, rounds: int | None, *, loop: bool = False) -> Matrix:
    """The dataset, checked from end to end, or a generated one. Only a `loop` may want more rounds than it has."""
    if dataset and dataset.suffix.lower() in SUFFIXES:
        raise ArmwiseError(f"{dataset}: a dataset is CSV, Parquet or xlsx; a scenario is run by `armwise compare`")
    matrix = generate_matrix(rounds or ROWS) if dataset is None else open_matrix(dataset)
    if rounds and rounds > matrix.rows and not loop:
        raise ArmwiseError(
            f"{dataset} has {matrix.rows:,} rows, too few for --rounds {rounds}; "
            "ask for fewer, or go through it again and again with `armwise replay --loop`"
        )
    return matrix


def check_outputs(dataset: Path | None, outputs: dict[str, Path | None]) -> None:
    """Refuse before playing, and never write over the dataset."""
    taken = {dataset.resolve(): "the dataset"} if dataset else {}
    for flag, path in outputs.items():
        if path is None:
            continue
        if not path.parent.is_dir():
            raise ArmwiseError(f"{flag} {path}: there is no folder {path.parent}; create it, or name another path")
        if not path.exists() and not os.access(path.parent, os.W_OK):
            raise ArmwiseError(f"{path}: its folder cannot be written to; name another path with {flag}")
        if (other := taken.setdefault(path.resolve(), flag)) != flag:
            raise ArmwiseError(f"{flag} {path} is the same file as {other}; name another path")


def dataset_title(dataset: Path | None) -> str:
    return click.format_filename(dataset, shorten=True) if dataset else "generated ads"


def write_report(path: Path, html: str) -> None:
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8")
    tell(f"Report: {path.resolve()}")


def tell(*notes: str) -> None:
    """Print on standard error, which leaves standard output to the result."""
    for note in notes:
        click.echo(printable(note), err=True)
