"""The steps and effects that an attempt has under way, on any thread or task."""

import threading
from collections.abc import Callable

_RECHECK_SECONDS = 0.1


class CallsUnderWay:
    """Each call enters this as a context manager.

    `asyncio.gather` raises the first error at once, and lets the other calls go on. If the attempt ended then, a
    payment that is going well would be taken for one that was left unfinished.
    """

    def __init__(self) -> None:
        self._count = 0
        self._changed = threading.Condition()

    def __enter__(self) -> None:
        with self._changed:
            self._count += 1

    def __exit__(self, *raised: object) -> None:
        with self._changed:
            self._count -= 1
            self._changed.notify_all()

    @property
    def is_any(self) -> bool:
        return self._count > 0

    def when_none(self, action: Callable[[], object], *, unless: Callable[[], bool]) -> None:
        """Wait until no call is under way, or until `unless` holds, and act before another can begin."""
        with self._changed:
            while self._count and not unless():
                self._changed.wait(_RECHECK_SECONDS)
            action()
