"""Prometheus metrics: this process's requests, and what waits for a person in the store."""

import time
from collections import Counter as Tally
from collections.abc import Collection, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import decklog
from decklog._server import gate

_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.requests = Counter("decklog_requests", "Requests answered.", ["route", "status"], registry=self._registry)
        self.seconds = Histogram(
            "decklog_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=self._registry
        )

    def text(self, scopes: list[decklog.Scope]) -> bytes:
        of_store = CollectorRegistry()
        of_store.register(_Waiting(scopes))
        return generate_latest(self._registry) + generate_latest(of_store)


class Measuring:
    """Counts each request under its path if that is one of `paths`, so that no caller can make up a label."""

    def __init__(self, app: ASGIApp, metrics: Metrics, paths: Collection[str]) -> None:
        self._app = app
        self._metrics = metrics
        self._paths = paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        path, began = scope["path"], time.perf_counter()
        route = path if path in self._paths else gate.CONSOLE if path.startswith(gate.CONSOLE) else "other"

        async def send_measured(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.seconds.labels(route).observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, send_measured)


class _Waiting(Collector):
    """Summed by agent: a subject's name may be a person's, and there may be very many."""

    def __init__(self, scopes: list[decklog.Scope]) -> None:
        self._scopes = scopes

    def collect(self) -> Iterator[Metric]:
        for name, meaning, listed in (
            ("unknown_effects", "Effects that may or may not have happened.", _unknown),
            ("pending_approvals", "Effects that wait for approval.", _awaiting_approval),
            ("open_alerts", "Alerts that are not settled.", _alerts),
        ):
            tally: Tally[str] = Tally()
            for scope in self._scopes:
                tally[scope.agent_name] += listed(scope)
            gauge = GaugeMetricFamily(f"decklog_{name}", meaning, labels=["agent"])
            for agent, count in tally.items():
                gauge.add_metric([agent], count)
            yield gauge


def _unknown(scope: decklog.Scope) -> int:
    return len(scope.effects.all(status="unknown", limit=None))


def _awaiting_approval(scope: decklog.Scope) -> int:
    return len(scope.effects.all(status="awaiting_approval", limit=None))


def _alerts(scope: decklog.Scope) -> int:
    return len(scope.alerts(limit=None))
