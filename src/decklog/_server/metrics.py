"""Prometheus metrics: this process's requests, and what waits for a person in the store."""

import time
from collections import Counter as Tally
from collections.abc import Collection
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import decklog
from decklog._runs import unfinished
from decklog._server import security
from decklog._storage import Address, Transaction
from decklog._trail import alerts

_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10)
_GAUGES = {
    "unknown_effects": "Effects that may or may not have happened.",
    "pending_approvals": "Effects that wait for approval.",
    "failed_effects": "Effects that have failed, and are neither done nor dropped.",
    "open_alerts": "Alerts that are not settled.",
}


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.requests = Counter("decklog_requests", "Requests answered.", ["route", "status"], registry=self._registry)
        self.seconds = Histogram(
            "decklog_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=self._registry
        )

    def render(self, scopes: list[decklog.Scope]) -> bytes:
        """Gauges are summed by agent, since subjects may be very many and their names personal."""
        registry = CollectorRegistry()
        gauges = {name: Gauge(f"decklog_{name}", text, ["agent"], registry=registry) for name, text in _GAUGES.items()}
        for scope in scopes:
            for name, count in scope._core.database.read(partial(_counts, scope=scope._address)).items():
                gauges[name].labels(scope.agent_name).inc(count)
        return generate_latest(self._registry) + generate_latest(registry)


class MetricsMiddleware:
    """Only `paths` become labels, so that no caller can make one up."""

    def __init__(self, app: ASGIApp, metrics: Metrics, paths: Collection[str]) -> None:
        self._app = app
        self._metrics = metrics
        self._paths = paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        path, began = scope["path"], time.perf_counter()
        route = path if path in self._paths else security.CONSOLE if path.startswith(security.CONSOLE) else "other"

        async def send_measured(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.seconds.labels(route).observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, send_measured)


def _counts(tx: Transaction, scope: Address) -> dict[str, int]:
    states = Tally(effect.state for effect in unfinished.open_effects(tx, scope))
    return {
        "unknown_effects": states["unknown"],
        "pending_approvals": states["awaiting_approval"],
        "failed_effects": states["failed"],
        "open_alerts": len(alerts.list_alerts(tx, scope, None)),
    }
