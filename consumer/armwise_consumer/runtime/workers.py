"""Runs consumers as processes that stop together."""

import multiprocessing
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from threading import Event, Thread

from armwise.errors import ArmwiseError


def run_workers(count: int, work: Callable[[], None], stop: Event, started: Callable[[], None]) -> None:
    """Run `work` here and in `count - 1` children, then raise the first error that any of them had.

    Each has its own copy of `stop`, which SIGTERM must set. All are stopped when this process's is set, when a worker
    fails, or when this process dies. `started` is called once the children exist, as threads do not survive a fork.
    """
    children = [_spawn(work, stop) for _ in range(count - 1)]
    errors: list[str] = []

    def watch(child: BaseProcess, report: Connection) -> None:
        try:
            error = report.recv()
        except EOFError:
            error = f"worker {child.pid} died; nothing is lost, so start the consumer again"
        if error:
            errors.append(error)
            stop.set()

    def relay() -> None:
        stop.wait()
        for child, _ in children:
            child.terminate()

    watchers = [Thread(target=watch, args=child, daemon=True) for child in children]
    for thread in (*watchers, Thread(target=relay, daemon=True)):
        thread.start()
    try:
        started()
        work()
    except BaseException:
        stopped_by_child = bool(errors)
        stop.set()
        if not stopped_by_child:
            raise
    finally:
        for watcher in watchers:
            watcher.join()
    if errors:
        raise ArmwiseError(errors[0])


def _spawn(work: Callable[[], None], stop: Event) -> tuple[BaseProcess, Connection]:
    """A running child, and the pipe on which it ends by sending its error, or an empty string."""
    parent = os.getpid()
    context = multiprocessing.get_context("fork")
    report, reporter = context.Pipe(duplex=False)

    def follow_parent() -> None:
        while os.getppid() == parent and not stop.wait(0.5):
            pass
        stop.set()

    def main() -> None:
        Thread(target=follow_parent, daemon=True).start()
        try:
            work()
            reporter.send("")
        except ArmwiseError as error:
            reporter.send(str(error))

    child = context.Process(target=main)
    child.start()
    reporter.close()
    return child, report
