"""Workers for tests of runs and claims: threads that race, processes that hold on, and calls that are counted."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import Any

import decklog
from support.children import Child, Children

_PRELUDE = """
import sys
import decklog

scope = decklog.open(sys.argv[1], actor="child").agent("agent")

def hold(word="holding"):
    print(word)
    input()
"""


class Calls(list[dict[str, Any]]):
    """A function that lists the arguments of its calls, and returns or raises `answer`."""

    def __init__(self, answer: Any = "ok") -> None:
        super().__init__()
        self.answer = answer

    def __call__(self, **args: Any) -> Any:
        self.append(args)
        if isinstance(self.answer, BaseException):
            raise self.answer
        return self.answer


def start_worker(children: Children, url: str, code: str) -> Child:
    """A process that runs `code` with `scope` open, and with `hold()`, which prints a line and waits for one."""
    return children.python(f"{_PRELUDE}\nif True:{code}", url)


def holding_worker(children: Children, url: str, code: str) -> Child:
    """The same, once it has reached its first `hold()`."""
    child = start_worker(children, url, code)
    assert child.read_line() == "holding"
    return child


def race(count: int, work: Callable[[int], Any]) -> list[Any]:
    """What `work(number)` gave on each of `count` threads that start together: a result, or a decklog error."""
    start = Barrier(count)

    def attempt(number: int) -> Any:
        start.wait()
        try:
            return work(number)
        except decklog.DecklogError as error:
            return error

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(attempt, range(count)))


def ask_approval(actor: "decklog.Scope | decklog.Run", key: str, **args: Any) -> None:
    try:
        actor.effect(key, Calls(), args=args, approval=True)
    except decklog.ApprovalPending:
        return
    raise AssertionError(f"{key} did not wait for approval")


def approve(scope: "decklog.Scope", key: str, **options: Any) -> None:
    scope.effects.approve(key, version=scope.effects.get(key).version, **options)
