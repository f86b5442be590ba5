"""Prometheus metrics: this process's requests, and what waits for a person or a worker in the store."""

import time
from collections import Counter as Tally
from collections.abc import Collection
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import decklog
from decklog._limits import overview
from decklog._runs import backlog, unfinished
from decklog._schedules import records as schedules
from decklog._server import security
from decklog._storage import Address, Transaction, values
from decklog._trail import alerts

_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10)
_GAUGES = {
    "unknown_effects": "Effects that may or may not have happened.",
    "pending_approvals": "Effects that wait for approval.",
    "failed_effects": "Effects that have failed, and are neither done nor dropped.",
    "open_alerts": "Alerts that are not settled.",
    "due_runs": "Runs that a worker could enter now.",
    "oldest_due_run_seconds": "How long the oldest due run has been due, or 0.",
    "overdue_schedules": "Schedules whose tick is more than five minutes late.",
}
_LIMIT_GAUGES = {
    "limit_amount": "What an agent's limit allows in its window.",
    "limit_left": "The room that an agent's limit has left.",
    "limit_least_left_of_subjects": "The least room of any subject that has a limit of its own under this name.",
    "limit_waiting_effects": "Effects that wait for room under the agent's or a subject's limit of this name.",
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
        by_limit = {
            name: Gauge(f"decklog_{name}", text, ["agent", "limit"], registry=registry)
            for name, text in _LIMIT_GAUGES.items()
        }
        for agent, database in {scope.agent_name: scope._core.database for scope in scopes}.items():
            for name, value in database.read(partial(_work_counts, agent=agent)).items():
                gauges[name].labels(agent).set(value)
            for (name, limit), value in database.read(partial(_limit_counts, agent=agent)).items():
                by_limit[name].labels(agent, limit).set(value)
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


def _work_counts(tx: Transaction, agent: str) -> dict[str, float]:
    due = backlog.measure(tx, agent)
    stored = schedules.list_rows(tx, Address(agent))
    return {
        "due_runs": due.runs,
        "oldest_due_run_seconds": 0 if due.oldest_due_at is None else (tx.now - due.oldest_due_at) / values.SECOND,
        "overdue_schedules": sum(schedules.to_schedule(row, tx.now).overdue for row in stored),
    }


def _limit_counts(tx: Transaction, agent: str) -> dict[tuple[str, str], int]:
    """The keys are a gauge's name and a limit's."""
    counts: dict[tuple[str, str], int] = {}
    for _, limit in overview.list_limits(tx, agent):
        waiting, least = ("limit_waiting_effects", limit.name), ("limit_least_left_of_subjects", limit.name)
        counts[waiting] = counts.get(waiting, 0) + limit.waiting
        if limit.subject is None:
            counts["limit_amount", limit.name], counts["limit_left", limit.name] = limit.amount, limit.left
        else:
            counts[least] = min(counts.get(least, limit.left), limit.left)
    return counts
