"""One module for each `armwise` command, imported only when that command runs."""

import gc
from importlib import import_module

import click


def load_command(module: str, name: str) -> click.Command:
    """Import a command. Modules are never garbage, so the collector is spared from scanning them, now and later."""
    gc.disable()
    try:
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
    finally:
        gc.freeze()
        gc.enable()
    return command
