"""The outside world: a service that acts on each request, keeps a ledger of its acts, and knows nothing of decklog.

It reads datagrams from one queue, so a question is never answered ahead of a request that was sent before it. However
busy the machine is, a request therefore lands within `SETTLE` as far as any probe can tell.
"""

import json
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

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


class Declined(Exception):
    """The service refused the request, and did nothing."""


@dataclass(frozen=True)
class Act:
    """One line of the ledger."""

    key: str
    receipt: int


def ask(address: Address, **request: Any) -> dict[str, Any]:
    """Send one request, which suffers the `mishap` that it names, if any."""
    with socket.socket(type=socket.SOCK_DGRAM) as line:
        line.settimeout(_PATIENCE if request.get("mishap") in (None, DECLINED) else _TIME_OUT)
        line.sendto(json.dumps({**request, "sent": time.monotonic()}).encode(), tuple(address))
        reply = json.loads(line.recv(_DATAGRAM))
    if reply.get("declined"):
        raise Declined
    return reply


class Service:
    """Serves inside its block. `on_mishap` is told of each one that it carries out."""

    def __init__(self, on_mishap: Callable[[str], None], interface: str = "127.0.0.1") -> None:
        self.ledger: list[Act] = []
        self._on_mishap = on_mishap
        self._by_key: dict[str, Act] = {}
        self._by_token: dict[str, Act] = {}
        self._ready_at: dict[str, float] = {}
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

    def _serve(self) -> None:
        while True:
            datagram, sender = self._socket.recvfrom(_DATAGRAM)
            if (request := json.loads(datagram)) is None:
                return
            self._land_late(time.monotonic())
            reply = self._look_up(request["find"]) if "find" in request else self._take(request)
            if reply is not None:
                self._socket.sendto(json.dumps(reply).encode(), sender)

    def _look_up(self, key: str) -> dict[str, Any]:
        if key not in self._by_key:
            return {"receipt": None}
        return {"receipt": self._by_key[key].receipt, "ready": self._ready_at[key] <= time.monotonic()}

    def _take(self, request: dict[str, Any]) -> dict[str, Any] | None:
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
        act = self._by_key[request["key"]] = Act(request["key"], len(self.ledger) + 1)
        self.ledger.append(act)
        self._ready_at[act.key] = time.monotonic() + SETTLE
        if token is not None:
            self._by_token[token] = act
        return act
