"""Exceptions that come from nowhere: raised by a signal handler, or under `decklog.aio` a task's cancellation."""

import asyncio
import os
import random
import signal
import traceback
from collections.abc import Coroutine
from types import FrameType
from typing import Any

import decklog

KEYBOARD = "KeyboardInterrupt from a signal handler"
ORDINARY = "ordinary exception from a signal handler"
CANCELLATION = "async task cancelled"
SINGLE = "single interrupt"

_MOST = 12  # In one life, after which the worker goes on undisturbed.
_LONGEST_PAUSE = 0.006  # A few transactions.
_OUTCOME_SECONDS = 0.001  # About as long as it takes to store an outcome.
_PACKAGE = os.path.dirname(decklog.__file__) + os.sep


class Interrupted(Exception):
    """What a handler for a time limit or a shutdown might raise."""


RAISED = (KeyboardInterrupt, Interrupted)


class Interrupter:
    def __init__(self, kind: str | None, seed: int, *, makes_calls: bool = True) -> None:
        self.count = 0
        self._kind = kind
        self._random = random.Random(f"{seed} interrupts")
        self._armed = False
        # Interrupts at random moments mostly end the work before it makes a call, so some workers wait for one.
        self._waits_for_call = makes_calls and self._random.random() < 0.4

    async def during(self, work: Coroutine[Any, Any, bool]) -> bool:
        """The work's answer, or false if it was cancelled. The work must catch what a handler raises."""
        if self._kind is None or self.count >= _MOST:
            return await work
        if self._kind == CANCELLATION:
            return await self._cancelling(asyncio.ensure_future(work))
        signal.signal(signal.SIGALRM, self._handle)
        self._armed = True
        if not self._waits_for_call:
            self._set_timer()
        try:
            return await work
        finally:
            self._armed = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def aim_at_outcome(self) -> None:
        """A call is about to return, so let the next interrupt come while its outcome is being stored."""
        if self._armed:
            signal.setitimer(signal.ITIMER_REAL, self._random.uniform(0.0001, _OUTCOME_SECONDS))

    async def _cancelling(self, task: asyncio.Future[bool]) -> bool:
        await asyncio.wait([task], timeout=3 * self._pause())
        while task.cancel():  # Some are cancelled again while they clean up.
            await asyncio.wait([task], timeout=self._random.choice([None, self._pause()]))
        self.count += task.cancelled()
        return not task.cancelled() and task.result()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if not self._armed or self.count >= _MOST:
            return
        try:
            self._set_timer()
        except SystemError as error:
            # In early releases of Python 3.11, `os.stat` goes on after an interrupt and can run this handler again
            # with the first one pending: https://github.com/python/cpython/issues/109613
            raise (error.__cause__ if isinstance(error.__cause__, RAISED) else error) from None
        # The worker's own loop is not under test, so it is raised only in decklog or in what decklog has called.
        callers = [each.f_code for each, _ in traceback.walk_stack(frame)]
        if any(code.co_filename.startswith(_PACKAGE) for code in callers):
            self.count += 1
            raise KeyboardInterrupt if self._kind == KEYBOARD else Interrupted

    def _set_timer(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, self._pause())

    def _pause(self) -> float:
        return self._random.uniform(0.0001, _LONGEST_PAUSE)
