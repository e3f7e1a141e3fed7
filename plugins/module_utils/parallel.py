"""Run functions in other threads."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

WORKERS = 16


def in_parallel(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Call the function for each item, in up to WORKERS threads, and return the results in the items' order.

    After an error no more calls start, and the error of the earliest item is raised.
    The threads are daemons, because a thread pool's join at exit would defeat the task's `timeout:`.
    """
    waiting = deque(enumerate(items))
    outcomes: dict[int, Outcome] = {}
    errors: dict[int, Exception] = {}

    def work() -> None:
        while not errors:
            try:
                position, item = waiting.popleft()
            except IndexError:
                return
            try:
                outcomes[position] = function(item)
            except Exception as error:  # noqa: BLE001 - raised again in the calling thread
                errors[position] = error

    threads = [threading.Thread(target=work, daemon=True) for _worker in range(min(WORKERS, len(items)))]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        waiting.clear()
    if errors:
        raise errors[min(errors)]
    return [outcomes[position] for position in range(len(items))]


def in_background(function: Callable[[], Outcome]) -> Future[Outcome]:
    """Start the function in a daemon thread, and return a future for its result or exception."""
    future: Future[Outcome] = Future()

    def work() -> None:
        try:
            future.set_result(function())
        except Exception as error:  # noqa: BLE001 - raised again in the calling thread
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def call_with_timeout(seconds: float, function: Callable[[], Outcome]) -> Outcome:
    """Return the function's result, or raise TimeoutError after `seconds` and leave the call running.

    This is for a library call that has no deadline of its own.
    """
    future = in_background(function)
    if not wait([future], seconds).done:
        raise TimeoutError
    return future.result()
