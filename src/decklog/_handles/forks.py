"""What a forked child must not take over from its parent: threads, lock files, and work in progress."""

import os
import weakref
from typing import Protocol


class Resettable(Protocol):
    def reset_in_child(self) -> None: ...


_watched: "weakref.WeakSet[Resettable]" = weakref.WeakSet()


def watch(thing: Resettable) -> None:
    _watched.add(thing)


def _reset_all() -> None:
    for thing in _watched:
        thing.reset_in_child()


os.register_at_fork(after_in_child=_reset_all)
