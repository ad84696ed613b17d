"""Waits for a server that has gone away."""

import logging
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from armwise.errors import Unavailable

logger = logging.getLogger("armwise")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2.0


class Retry:
    """Repeats a call until it works, or until `stop` is set. Nothing is read meanwhile, so memory stays as it is."""

    def __init__(self, stop: threading.Event) -> None:
        self.stop = stop

    def __call__(self, call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        pause, said = _FIRST_PAUSE_S, ""
        while True:
            try:
                result = call(*args, **kwargs)
            except Unavailable as error:
                if str(error) != said:
                    logger.warning("waiting: %s", said := str(error))
                if self.stop.wait(pause):
                    raise
                pause = min(2 * pause, _LONGEST_PAUSE_S)
            else:
                if said:
                    logger.info("carrying on")
                return result
