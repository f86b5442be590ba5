"""The outside world: a service that acts on each request, keeps a ledger of its acts, and knows nothing of decklog.

It reads datagrams from one queue, so a question is never answered ahead of a request that was sent before it. However
busy the machine is, a request therefore lands within `SETTLE` as far as any probe can tell.
"""

import json
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from chaos import jobs
from chaos.jobs import SETTLE

Address = tuple[str, int]

REPLY_LOST = "time-out after the call landed"
LANDS_LATE = "time-out, and the call lands later"
REQUEST_LOST = "time-out, and the call never lands"
DECLINED = "call declined"
MISHAPS = (REPLY_LOST, LANDS_LATE, REQUEST_LOST, DECLINED)

_LATE_BY = 0.9 * SETTLE
_TIME_OUT = 0.002
_PATIENCE = 3.0  # For a request that should be answered, but may be lost in a partition.
_DATAGRAM = 4096


class Declined(ValueError):
    """The service refused the request, and did nothing."""


class Closed(Exception):
    """The service refused the request, and always will."""


@dataclass(frozen=True)
class Act:
    """Something that the service did."""

    key: str
    receipt: int
    at: float = field(default_factory=time.time, compare=False)


@dataclass(frozen=True)
class Request:
    """What reached the service, whether or not it acted on it."""

    key: str
    args: dict[str, Any]
    at: float = field(default_factory=time.time, compare=False)


@dataclass(frozen=True)
class Ledger:
    """Each list is in the order of time. An act's receipt is its place in the list, from 1."""

    acts: list[Act] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)


def ask(address: Address, **request: Any) -> dict[str, Any]:
    """Send one request, which suffers the `mishap` that it names, if any."""
    with socket.socket(type=socket.SOCK_DGRAM) as line:
        line.settimeout(_PATIENCE if request.get("mishap") in (None, DECLINED) else _TIME_OUT)
        line.sendto(json.dumps({**request, "sent": time.monotonic()}).encode(), tuple(address))
        reply = json.loads(line.recv(_DATAGRAM))
    if reply.get("declined"):
        raise Declined
    if reply.get("closed"):
        raise Closed
    return reply


class Service:
    """Serves inside its block. `on_mishap` is told of each one that it carries out."""

    def __init__(self, on_mishap: Callable[[str], None], interface: str = "127.0.0.1") -> None:
        self.ledger = Ledger()
        self._on_mishap = on_mishap
        self._by_key: dict[str, Act] = {}
        self._by_token: dict[str, Act] = {}
        self._ready_at: dict[str, float] = {}
        self._spent: Counter[str | None] = Counter()
        self._late: list[dict[str, Any]] = []
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((interface, 0))
        self.address: Address = self._socket.getsockname()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.sendto(b"null", self.address)
        self._thread.join()
        self._socket.close()
        self._land_late(float("inf"))

    def wait_for_stragglers(self) -> None:
        """Return once every request that has been sent has landed."""
        time.sleep(SETTLE)
        ask(self.address, find="")

    def _serve(self) -> None:
        while True:
            datagram, sender = self._socket.recvfrom(_DATAGRAM)
            if (request := json.loads(datagram)) is None:
                return
            self._land_late(time.monotonic())
            if (reply := self._answer(request)) is not None:
                self._socket.sendto(json.dumps(reply).encode(), sender)

    def _answer(self, request: dict[str, Any]) -> dict[str, Any] | None:
        if "balance" in request:
            return {"balance": jobs.BUDGET - self._spent[request["balance"]]}
        return self._look_up(request["find"]) if "find" in request else self._take(request)

    def _look_up(self, key: str) -> dict[str, Any]:
        if key not in self._by_key:
            return {"receipt": None}
        return {"receipt": self._by_key[key].receipt, "ready": self._ready_at[key] <= time.monotonic()}

    def _take(self, request: dict[str, Any]) -> dict[str, Any] | None:
        self.ledger.requests.append(Request(request["key"], request["args"]))
        if jobs.kind_of(request["key"]) == "hopeless":
            return {"declined": True}
        if jobs.kind_of(request["key"]) == "closed":
            return {"closed": True}
        if (mishap := request["mishap"]) is None:
            return {"receipt": self._land(request).receipt}
        self._on_mishap(mishap)
        if mishap == REPLY_LOST:
            self._land(request)
        elif mishap == LANDS_LATE:
            self._late.append(request)
        return {"declined": True} if mishap == DECLINED else None

    def _land_late(self, now: float) -> None:
        for request in [request for request in self._late if request["sent"] + _LATE_BY <= now]:
            self._late.remove(request)
            self._land(request)

    def _land(self, request: dict[str, Any]) -> Act:
        if (token := request["token"]) in self._by_token:
            return self._by_token[token]
        act = self._by_key[request["key"]] = Act(request["key"], len(self.ledger.acts) + 1)
        self.ledger.acts.append(act)
        self._spent[jobs.budget_of(act.key)] += jobs.COST  # It lets a budget be overdrawn.
        self._ready_at[act.key] = time.monotonic() + SETTLE
        if token is not None:
            self._by_token[token] = act
        return act
