"""`scope.state`: what is true now, and how fresh that knowledge is."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from decklog._core import Core
from decklog._leases import leases
from decklog._leases.leases import LeaseRequest
from decklog._runtime import flows
from decklog._runtime.flows import Call, Flow, Sleep
from decklog._state import readings
from decklog._state.readings import Observation, Reading
from decklog._storage import DEFAULT_LIMIT, Address, Duration, Listing, Transaction, Work, values
from decklog.errors import DecklogError

T = TypeVar("T")

_LEASE = leases.DEFAULT_LEASE_SECONDS * values.SECOND
_OBSERVER_TIMEOUT = 30.0  # Seconds to wait for another caller's `fn`, as long as for a lock, before calling our own.


class State:
    """The values of one scope that are true for now."""

    def __init__(self, core: Core, scope: Address) -> None:
        self._core = core
        self._scope = scope

    def get(self, key: str) -> Reading | None:
        """The value under this key, stale or not, or `None`."""
        values.check_name(key, "state key")
        return self._core.database.read(lambda tx: readings.get(tx, self._scope, key))

    def all(self, *, prefix: str | None = None, limit: int | None = DEFAULT_LIMIT) -> Listing[Reading]:
        """The newest `limit` keys, oldest first."""
        return self._core.database.read(lambda tx: readings.list_readings(tx, self._scope, prefix=prefix, limit=limit))

    def set(self, key: str, value: Any, *, fresh_for: Duration | None = None, if_version: int | None = None) -> Reading:
        """Store a value. An equal one keeps its version. `if_version=0` says that the key must not exist.

        A wrong `if_version` raises `VersionConflict`. The value goes stale after `fresh_for`.
        """
        values.check_name(key, "state key")
        encoded = values.to_json(value, "state's value")
        lasts = None if fresh_for is None else values.parse_duration(fresh_for, "fresh_for")
        if if_version is not None:
            values.check_count(if_version, "if_version")
        return self._core.database.write(lambda tx: readings.put(tx, self._scope, key, encoded, lasts, if_version))

    @flows.blocking
    def observe(self, key: str, fn: Callable[[], Any], *, max_age: Duration) -> Flow[Reading]:
        """The value, fetched with `fn()` only if it is stale or older than `max_age`: once, however many ask.

        A caller that has waited 30 seconds for another's `fn` calls its own.

        It never overwrites a newer value, and what it stores is fresh for `max_age`.
        """
        values.check_name(key, "state key")
        flows.check_callable(fn, "The `fn` of observe")
        age = values.parse_duration(max_age, "max_age", zero=True)
        request = leases.request_for_process(self._core, _LEASE)
        try:
            return (yield from self._observe(key, fn, age, request))
        except BaseException:
            with suppress(DecklogError):  # The lease then runs out by itself.
                self._write(lambda tx: readings.cancel_observing(tx, self._scope, key, request.ticket(key)))
            raise

    def _observe(self, key: str, fn: Callable[[], Any], age: int, request: LeaseRequest) -> Flow[Reading]:
        waited_for = None
        pauses, deadline = flows.backoff(), time.monotonic() + _OBSERVER_TIMEOUT

        def begin(tx: Transaction) -> Reading | Observation:
            return readings.begin_observing(tx, self._scope, key, age, request, waited_for)

        while isinstance(found := self._write(begin), Observation):
            waited_for = waited_for or found
            if found.ticket is None and time.monotonic() < deadline:
                yield Sleep(next(pauses))
            elif (reading := (yield from self._fetch(key, fn, age, found))) is not None:
                return reading
        return found

    def _fetch(self, key: str, fn: Callable[[], Any], age: int, began: Observation) -> Flow[Reading | None]:
        renewal = None
        if began.ticket is not None:
            renewal = leases.keep_renewed(self._core, self._scope, "observation", began.ticket, _LEASE)
        try:
            seen = values.result_to_json((yield Call(fn)), f"value observed for {key!r}")
        finally:
            if renewal is not None:
                self._core.heartbeat.stop(renewal)
        return self._write(lambda tx: readings.end_observing(tx, self._scope, key, began, seen, age), synced=True)

    def _write(self, work: Work[T], *, synced: bool = False) -> T:
        return self._core.database.write(work, synced=synced, repeatable=True)
