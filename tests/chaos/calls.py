"""How the worker calls each kind of effect, and what those send to the service."""

import asyncio
import functools
import random
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pydantic

import decklog
from chaos import jobs, service
from chaos.doors import got
from chaos.life import Life
from decklog.integrations import once

_NO_BODY: Any = object()
_BUDGET_MAX_AGE = 600  # Longer than any job, so that only `invalidates` makes a reading stale.


class Unaffordable(Exception):
    """The budget, as the worker read it, is not enough."""


class Order(pydantic.BaseModel):
    job: int
    amount: Decimal


class Invoice(pydantic.BaseModel):
    receipt: int
    scan: bytes


class Calls:
    def __init__(self, agent: Any, life: Life, on_reply: Callable[[], None]) -> None:
        self._agent = agent
        self._on_reply = on_reply
        self._life = life
        self._random = random.Random(f"{life.seed} calls")
        # Under `decklog.aio`, half of the workers pass async functions, and half plain ones.
        self._as_given = made_async if life.aio and life.seed % 2 else lambda fn: fn
        self._mail, self._invoice = self._tools()

    async def make(self, within: Any, key: str) -> Any:
        """Call the effect in a run or a scope. A tool finds its run by itself."""
        kind = jobs.kind_of(key)
        if kind == "mail":
            return await got(self._mail(jobs.job_of(key), *self._random.choice([(), (self._wording(),)])))
        if kind == "invoice":
            amount = Decimal(self._random.choice(["12.5", "12.50"]))
            return await got(self._invoice(Order(job=jobs.job_of(key), amount=amount)))
        if kind == "spend":
            return await self._spend(within, key)
        reworded = {"note": self._wording()} if kind in (*jobs.WITH_A_TOKEN, *jobs.NEED_APPROVAL) else {}
        return await got(
            within.effect(
                key,
                self._as_given(self._send),
                args={"key": key, **reworded},
                may_vary=list(reworded),
                recover=self._recovery(kind),
                safe_errors=service.Declined,
                approval=kind in jobs.NEED_APPROVAL,
                holds=jobs.hold_of(key),
            )
        )

    async def _spend(self, within: Any, key: str) -> Any:
        budget = jobs.budget_of(key)

        def look() -> int:
            return service.ask(self._life.service, balance=budget)["balance"]

        reading = await got(self._agent.state.observe(budget, self._as_given(look), max_age=_BUDGET_MAX_AGE))

        # Decided in here, since an earlier attempt that took the money must still be recovered.
        def spend(key: str) -> int:
            if reading.value < jobs.COST:
                raise Unaffordable
            return self._send(key)

        return await got(
            within.effect(
                key,
                self._as_given(spend),
                args={"key": key},
                recover=self._recovery("spend"),
                safe_errors=[service.Declined, Unaffordable],
                requires=[reading],
                invalidates=[budget],
            )
        )

    def _tools(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        def mail(job: int, body: str = _NO_BODY) -> int:
            return self._send(f"mail:{job}", job=job, **({} if body is _NO_BODY else {"body": body}))

        def invoice(order: Order) -> Invoice:
            key = f"invoice:{order.job}"
            scan = b"\xff" if jobs.has_unstorable_result(key) else b"paid"
            return Invoice(receipt=self._send(key, amount=str(order.amount)), scan=scan)

        if self._life.aio:  # A plain tool would block the event loop.
            mail, invoice = made_async(mail), made_async(invoice)
        find_mail = decklog.Probe(lambda job, **body: self._find(f"mail:{job}"), settle=jobs.SETTLE)
        find_invoice = decklog.Probe(lambda order: self._find(f"invoice:{order['job']}"), settle=jobs.SETTLE)
        # `Declined` is a `ValueError`, and so is pydantic's refusal to dump a result.
        tool = functools.partial(once, self._agent, safe_errors=[ValueError])
        return (
            tool("mail:{job}", recover=find_mail, approval=True, may_vary=["body"])(mail),
            tool("invoice:{order.job}", recover=find_invoice)(invoice),
        )

    def _recovery(self, kind: str) -> decklog.Token | decklog.Probe | None:
        if kind == "plain":
            return None
        if kind in jobs.WITH_A_TOKEN:
            return decklog.Token("token")
        return decklog.Probe(self._as_given(self._find), settle=jobs.SETTLE, always=kind in jobs.ALWAYS_PROBED)

    def _wording(self) -> str:
        return f"wording {self._random.getrandbits(32)}"

    def _send(self, key: str, token: str | None = None, **args: object) -> Any:
        mishap = self._mishap(key)
        receipt = service.ask(self._life.service, key=key, args=args, token=token, mishap=mishap)["receipt"]
        if key in jobs.own_keys(jobs.job_of(key)):  # Outside a run, an interrupted outcome can take ten seconds.
            self._on_reply()
        return decklog.Pending(receipt) if jobs.kind_of(key) == "deploy" else receipt

    def _mishap(self, key: str) -> str | None:
        # A step of the clock or a second spender can do harm only while a request is on its way.
        is_exposed = self._life.clock_steps or jobs.kind_of(key) == "spend"
        if is_exposed and self._random.random() < self._life.mishap_rate:
            return service.LANDS_LATE
        return self._random.choice(service.MISHAPS) if self._random.random() < self._life.mishap_rate else None

    def _find(self, key: str, **reworded: str) -> decklog.Absent | decklog.Pending | decklog.Happened:
        found = service.ask(self._life.service, find=key)
        if found["receipt"] is None:
            return decklog.Absent()
        under_way = jobs.kind_of(key) == "deploy" and not found["ready"]
        return (decklog.Pending if under_way else decklog.Happened)(found["receipt"])


def made_async(fn: Callable[..., Any]) -> Callable[..., Any]:
    """As with a real client, a request that has begun goes on after its task is cancelled."""

    @functools.wraps(fn)
    async def call(*args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(fn, *args, **kwargs)

    return call
