"""Recognizes the frames of signal handlers, which can run, and raise, in the middle of any other code."""

import inspect
import traceback
from itertools import pairwise
from types import FrameType


def has_raised(error: BaseException) -> bool:
    return _has_handler([frame for frame, _ in traceback.walk_tb(error.__traceback__)])


def is_running() -> bool:
    return _has_handler([frame for frame, _ in traceback.walk_stack(inspect.currentframe())][::-1])


def _has_handler(frames: list[FrameType]) -> bool:
    """A signal handler is a function installed as one, or one that was passed its own caller's frame."""
    import signal

    installed = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    for caller, frame in pairwise(frames):
        names, rest, _, given = inspect.getargvalues(frame)
        extras = given.get(rest or "")
        received = (*map(given.get, names), *(extras if type(extras) is tuple else ()))
        if frame.f_code in installed or any(each is caller for each in received):
            return True
    return False
