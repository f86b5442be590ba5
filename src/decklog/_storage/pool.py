"""A bounded pool of connections, none of which is ever carried across a fork."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from decklog.errors import Refused


class Connection(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)


class Pool(Generic[C]):
    def __init__(self, connect: Callable[[], C], size: int) -> None:
        self._connect = connect
        self._size = size
        self._idle: list[C] = []
        self._lent = 0
        self._closed = False
        self._forking = False
        self._changed = threading.Condition(threading.Lock())
        with _registry_lock:
            _pools.add(self)

    def take(self) -> C:
        with self._changed:
            while self._forking or self._lent >= self._size:
                self._changed.wait()
            if self._closed:
                raise Refused("This store is closed. Open it again with decklog.open().")
            self._lent += 1
            if self._idle:
                return self._idle.pop()
        try:
            return self._connect()
        except BaseException:
            self._put_back(None)
            raise

    def give_back(self, connection: C, *, broken: bool = False) -> None:
        if broken:
            connection.close()
        self._put_back(None if broken else connection)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._close_idle()

    def _put_back(self, connection: C | None) -> None:
        with self._changed:
            self._lent -= 1
            if connection is not None:
                self._idle.append(connection)
            # What broke one connection, such as a restart of the server, has most likely broken the idle ones.
            if connection is None or self._closed:
                self._close_idle()
            self._changed.notify_all()

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _pause(self) -> None:
        with self._changed:
            self._forking = True
            self._changed.wait_for(lambda: self._lent == 0)
            self._close_idle()

    def _resume(self, *, child: bool) -> None:
        if child:
            self._changed = threading.Condition(threading.Lock())
        with self._changed:
            self._forking = False
            self._changed.notify_all()


_pools: "weakref.WeakSet[Pool[Any]]" = weakref.WeakSet()
_registry_lock = threading.Lock()


def _before_fork() -> None:
    # A child that inherits an open SQLite file believes that it holds locks that it does not, and can lose commits.
    _registry_lock.acquire()
    for pool in _pools:
        pool._pause()


def _after_fork(*, child: bool) -> None:
    for pool in _pools:
        pool._resume(child=child)
    _registry_lock.release()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=lambda: _after_fork(child=False),
    after_in_child=lambda: _after_fork(child=True),
)
