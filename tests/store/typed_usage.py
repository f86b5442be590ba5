"""What a type checker must make of the public API. It is checked by test_typing.py, and never run."""

from decimal import Decimal
from typing import Any, assert_type

import decklog
from decklog.integrations import once, read_only


def refund(order: int) -> str:
    raise NotImplementedError


def receipt() -> dict[str, Decimal]:
    raise NotImplementedError


def price() -> Decimal:
    raise NotImplementedError


async def count() -> int:
    raise NotImplementedError


def results(scope: decklog.Scope) -> None:
    assert_type(scope.effect("refund:7", refund, args={"order": 7}, safe_errors=[KeyError]), str)
    assert_type(scope.effect(key="refund:7", fn=refund), str)
    assert_type(scope.effect("receipt", receipt), dict[str, Any])  # The decimals come back as text.
    assert_type(scope.effect("price", price), Any)
    assert_type(scope.effects.begin("refund:7", lease=60, may_vary=["note"]), decklog.Begun)
    assert_type(scope.runs.begin("monday"), decklog.Run)
    with scope.run("monday") as run:
        assert_type(run, decklog.Run)
        assert_type(run.effect("refund:7", refund, recover=decklog.Token()), str)
        assert_type(run.step("refund:7", refund, args={"order": 7}), str)
        assert_type(run.step("price", price), Any)


async def async_results(scope: decklog.aio.Scope) -> None:
    assert_type(await scope.effect("count", count), int)
    assert_type(await scope.effect("refund:7", refund, approval=True), str)
    assert_type(await scope.effects.begin("refund:7"), decklog.Begun)
    async with scope.run("monday") as run:
        assert_type(await run.step("count", count), int)


async def tools(scope: decklog.Scope) -> None:
    assert_type(once(scope, "refund:{order}")(refund)(order=7), str)
    assert_type(await read_only(scope)(count)(), int)


def mistakes(scope: decklog.Scope) -> None:
    """An ignore that is not needed is itself an error, so each of these lines must be refused."""
    once(scope, "refund:{order}")(refund)("seven")  # type: ignore[arg-type]
    scope.effect("refund:7", refund, aproval=True)  # type: ignore[call-overload]
    scope.effect("refund:7", refund, approval="yes")  # type: ignore[call-overload]
    scope.effects.begin("refund:7", safe_errors=[KeyError])  # type: ignore[call-arg]
