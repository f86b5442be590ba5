"""`scope.state`: what is true now, and how fresh that knowledge is."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from decklog._handles import flows
from decklog._handles.core import Core
from decklog._handles.flows import Call, Flow, Sleep
from decklog._storage import plain, values
from decklog._storage.listing import DEFAULT_LIMIT, Listing
from decklog._storage.scopes import Address
from decklog._storage.values import Duration
from decklog._work import leases, readings
from decklog._work.readings import Observation, Reading
from decklog.errors import DecklogError

_LEASE = leases.DEFAULT_SECONDS * values.SECOND
_PATIENCE = 30.0  # Seconds to wait for another caller's `fn`, as long as for a lock, before calling our own.


class State:
    """The values of one scope that are true for now."""

    def __init__(self, core: Core, scope: Address) -> None:
        self._core = core
        self._scope = scope

    def get(self, key: str) -> Reading | None:
        """The value under this key, stale or not, or `None`."""
        values.name(key, "state key")
        return self._core.database.read(lambda tx: readings.get(tx, self._scope, key))

    def all(self, *, prefix: str | None = None, limit: int | None = DEFAULT_LIMIT) -> Listing[Reading]:
        """The newest `limit` keys, oldest first."""
        return self._core.database.read(lambda tx: readings.listed(tx, self._scope, prefix=prefix, limit=limit))

    def set(self, key: str, value: Any, *, fresh_for: Duration | None = None, if_version: int | None = None) -> Reading:
        """Store a value. An equal one keeps its version. `if_version=0` says that the key must not exist."""
        values.name(key, "state key")
        encoded = values.to_json(value, "state's value")
        lasts = None if fresh_for is None else values.duration(fresh_for, "fresh_for")
        if if_version is not None:
            values.count(if_version, "if_version")
        return self._core.database.write(lambda tx: readings.put(tx, self._scope, key, encoded, lasts, if_version))

    @flows.blocking
    def observe(self, key: str, fn: Callable[[], Any], *, max_age: Duration) -> Flow[Reading]:
        """The value, fetched with `fn()` only if it is stale or older than `max_age`: once, however many ask.

        A caller that has waited 30 seconds for another's `fn` calls its own.
        """
        values.name(key, "state key")
        flows.admit(fn, "The `fn` of observe")
        age = values.duration(max_age, "max_age", zero=True)
        waited_for = None
        pauses, deadline = flows.pauses(), time.monotonic() + _PATIENCE
        while isinstance(found := self._begin(key, age, waited_for), Observation):
            waited_for = waited_for or found
            if found.ticket is None and time.monotonic() < deadline:
                yield Sleep(next(pauses))
            elif (reading := (yield from self._fetch(key, fn, age, found))) is not None:
                return reading
        return found

    def _begin(self, key: str, age: int, waited_for: Observation | None) -> Reading | Observation:
        bid = self._core.bid(_LEASE)
        return self._core.database.write(
            lambda tx: readings.begin_observing(tx, self._scope, key, age, bid, waited_for),
            synced=False,
            repeatable=True,
        )

    def _fetch(self, key: str, fn: Callable[[], Any], age: int, began: Observation) -> Flow[Reading | None]:
        def end(value: str | None) -> Reading | None:
            return self._core.database.write(
                lambda tx: readings.end_observing(tx, self._scope, key, began, value, age), repeatable=True
            )

        beat = None
        try:
            if began.ticket is not None:
                beat = self._core.keep_lease(self._scope, "observation", began.ticket, _LEASE)
            return end(plain.to_json((yield Call(fn)), f"value observed for {key!r}"))
        except BaseException:
            with suppress(DecklogError):
                end(None)
            raise
        finally:
            if beat is not None:
                self._core.heartbeat.stop(beat)
