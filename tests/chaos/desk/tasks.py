"""The desk's tasks. Each is written once, as a coroutine, and given to the worker as a plain or an async function."""

import asyncio
import inspect
import os
import random
import time
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import datetime
from typing import Any

import decklog
from chaos import doors, faults, interrupts, jobs, service
from chaos.calls import made_async
from chaos.desk import cases
from chaos.doors import got
from chaos.life import Life

Task = Callable[[Any], Coroutine[Any, Any, Any]]

_WAITS = (decklog.Waiting, decklog.ApprovalPending, decklog.OverLimit)
# Any other error is a finding.
_EXPECTED = (
    *(decklog.Busy, decklog.Cancelled, decklog.LeaseLost, decklog.NeedsReview, decklog.Rejected),
    *(decklog.StoreUnavailable, service.Declined, TimeoutError),
)
_WITH_A_TOKEN = ("charge", "refund", "bill", "deal", "post", "survey", "swept")
_BACKOFF = (0.02, 0.1)
_ENOUGH_ATTEMPTS = 1000  # Faults are so frequent that the default would give up sound runs.
_LINGER = 0.06  # Two turns of the clerk, who can therefore meet a wait while its attempt is ending.
_TIME_OUT = 0.1


class _NotYet(Exception):
    """Fails an attempt whose undo was refused for the time being."""


class Tasks:
    def __init__(self, life: Life, tell: Callable[..., None], may_step_clock: Callable[[float], None]) -> None:
        self._life = life
        self._tell = tell
        self._may_step_clock = may_step_clock
        self._random = random.Random(f"{life.seed} tasks")

    def give_to(self, worker: Any) -> None:
        if self._life.fast_since is not None:
            backoff = tuple(rest * cases.SPEED for rest in _BACKOFF)
            self._add(worker, "sweep", self._sweep, cron="* * * * *", subjects=self._list_swept, backoff=backoff)
            return
        for name, task in {
            "order": self._order,
            "packing": self._pack,
            **dict.fromkeys(cases.UNDOS, self._undo),
            "payment": self._collect,
            "offer": self._offer,
            "payout": self._pay_out,
            "promotion": self._promote,
            "letter": lambda run: self._effect(run, "plain"),
            "transfer": self._transfer,
            "doomed": lambda run: self._effect(run, "closed"),
        }.items():
            self._add(worker, name, task)
        self._add(worker, "campaign", self._campaign, timeout=_TIME_OUT if self._life.mishap_rate else None)
        self._add(worker, "broken", self._swallow_failure, max_attempts=jobs.MAX_ATTEMPTS)

    async def _order(self, run: Any) -> None:
        await self._effect(run, "charge")
        for key in cases.later_runs(jobs.job_of(run.key)):
            await got(run.scope.runs.create(key))

    async def _pack(self, run: Any) -> None:
        try:
            await self._effect(run, "ship", after=[_key(run, "charge")])
        except decklog.Refused as refusal:
            if "is undone or being undone" not in str(refusal):
                raise
            await _drop_if_failed(run, "ship")

    async def _undo(self, run: Any) -> None:
        kind = cases.UNDOS[jobs.kind_of(run.key)]
        try:
            await self._effect(run, kind, undoes=_key(run, "charge"))
        except decklog.Refused as refusal:
            if "undoes" not in str(refusal):
                raise
            if "and that is done" not in str(refusal):
                raise _NotYet from refusal
            await _drop_if_failed(run, kind)

    async def _collect(self, run: Any) -> None:
        await self._effect(run, "bill")
        await self._effect(run, "thanks", {"signal": await got(run.wait_for("reply"))})
        await self._follow_up(run)

    async def _offer(self, run: Any) -> None:
        await self._effect(run, "quote")
        try:
            reply = await got(run.wait_for("reply", timeout=cases.DEADLINE))
        except decklog.TimedOut:
            await self._effect(run, "lapse")
        else:
            await self._effect(run, "deal", {"signal": reply})
        await self._follow_up(run)

    async def _follow_up(self, run: Any) -> None:
        with suppress(decklog.Waiting):  # The effect must wait all the same.
            await got(run.sleep("follow-up", cases.SLEEP))
        await self._effect(run, "survey")

    async def _pay_out(self, run: Any) -> None:
        try:
            await self._effect(run, "approved", approval=True)
        except decklog.Denied:
            await self._effect(run, "cheque")

    async def _campaign(self, run: Any) -> None:
        for number in range(3):
            await self._effect(run, f"post:{number}")
            if self._random.random() < self._life.mishap_rate / 3:
                self._tell(hit=faults.TIME_OUT)
                await _pause(run, 2 * _TIME_OUT)

    async def _promote(self, run: Any) -> None:
        await self._effect(run, f"coupon:{run.key[-1]}", spends={"coupons": cases.COUPON})

    async def _transfer(self, run: Any) -> None:
        try:
            await self._effect(run, "closed")
        except decklog.Rejected:
            await got(run.sleep("think", cases.SLEEP))  # So the run is resumed, and must be rejected with no call.
            await self._effect(run, "cheque")

    async def _swallow_failure(self, run: Any) -> None:
        with suppress(service.Declined):
            await self._effect(run, "hopeless")

    async def _sweep(self, run: Any) -> None:
        # The key is this run's own, so a second run of the tick would show in the ledger.
        own = await got(run.step("name", lambda: os.urandom(4).hex()))
        self._may_step_clock(0.2)
        minute = int(datetime.fromisoformat(run.input).timestamp()) // 60
        await self._call(run, f"swept:{minute}:{run.scope.subject_name}:{own}", {})
        await _pause(run, self._random.uniform(0, _LINGER))

    def _list_swept(self) -> tuple[str, ...]:
        self._may_step_clock(0.5)
        time.sleep(self._random.uniform(0, _LINGER))  # Meanwhile another worker may come to the same tick.
        return cases.SWEPT

    async def _effect(self, run: Any, name: str, args: dict[str, Any] | None = None, **options: Any) -> Any:
        key = _key(run, name)
        if credit := cases.credit_of(key):
            options["spends"] = {"credit": credit}
        return await self._call(run, key, args or {}, **options)

    async def _call(self, run: Any, key: str, args: dict[str, Any], **options: Any) -> Any:
        as_given = made_async if _is_async(run) else lambda fn: fn
        kind, probe = jobs.kind_of(key), decklog.Probe(as_given(self._find), settle=jobs.SETTLE)
        return await got(
            self._random.choice([run, run.scope]).effect(
                key,
                as_given(self._send),
                args={"key": key, **args},
                recover=None if kind == "plain" else decklog.Token("token") if kind in _WITH_A_TOKEN else probe,
                safe_errors=[service.Declined],
                final_errors=[service.Closed],
                **options,
            )
        )

    def _send(self, key: str, token: str | None = None, **args: object) -> int:
        mishap = self._random.choice(service.MISHAPS) if self._random.random() < self._life.mishap_rate else None
        # An undo can overtake a shipment only while that is on its way.
        if jobs.kind_of(key) == "ship" and self._random.random() < 2 * self._life.mishap_rate:
            mishap = service.LANDS_LATE
        return service.ask(self._life.service, key=key, args=args, token=token, mishap=mishap)["receipt"]

    def _find(self, key: str, **args: object) -> decklog.Absent | decklog.Happened:
        receipt = service.ask(self._life.service, find=key)["receipt"]
        return decklog.Absent() if receipt is None else decklog.Happened(receipt)

    def _add(self, worker: Any, name: str, task: Task, **options: Any) -> None:
        async def attempt(run: Any) -> None:
            if _is_async(run) and self._life.interrupt == interrupts.CANCELLATION:
                asyncio.get_running_loop().call_later(self._random.uniform(0, _LINGER), asyncio.current_task().cancel)
            try:
                await task(run)
            except _WAITS:
                await _pause(run, self._random.choice([0, _LINGER, 5 * _LINGER]) if self._life.lasts else 0)
                if self._random.random() < 0.5:  # Otherwise it is swallowed, as a framework would.
                    raise
            except (_NotYet, *_EXPECTED):
                raise
            except Exception:
                self._tell(error=f"{run.key} met an unexpected error: {traceback.format_exc()[-2000:]}")
                raise

        register = worker.task(name, **{"max_attempts": _ENOUGH_ATTEMPTS, "backoff": _BACKOFF, **options})
        register(attempt if self._random.random() < 0.4 else lambda run: doors.drive(attempt(run), aio=False))


def _key(run: Any, name: str) -> str:
    kind, *rest = name.split(":")
    return ":".join([kind, str(jobs.job_of(run.key)), *rest])


def _is_async(run: Any) -> bool:
    return inspect.iscoroutinefunction(run.sleep)


async def _pause(run: Any, seconds: float) -> None:
    await got((asyncio.sleep if _is_async(run) else time.sleep)(seconds))


async def _drop_if_failed(run: Any, kind: str) -> None:
    effect = await got(run.scope.effects.get(_key(run, kind)))
    if effect is not None and effect.status == "failed":
        await got(run.drop(effect.key, "It is too late for it."))
