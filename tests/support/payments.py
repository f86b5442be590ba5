"""A bank whose ledger is a file, and a worker process that pays it when told to."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import decklog
from support.children import Child, Children

KEY = "refund:4711"
ARGS = {"order": 4711}


class Declined(Exception):
    """The bank refused, so nothing was paid."""


class Bank:
    """Its methods are the ways in which a call can go. It removes duplicates only by their token."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.path.touch()

    @property
    def requests(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    @property
    def paid(self) -> int:
        return len({request.get("idempotency_key", number) for number, request in enumerate(self.requests)})

    def pay(self, **args: Any) -> dict[str, int]:
        with self.path.open("a") as ledger:
            ledger.write(json.dumps(args) + "\n")
        return {"receipt": self.paid}

    def pay_then_time_out(self, **args: Any) -> None:
        self.pay(**args)
        raise TimeoutError("no reply")

    def time_out(self, **args: Any) -> None:
        raise TimeoutError("no reply")

    def decline(self, **args: Any) -> None:
        raise Declined("no funds")

    def find(self, order: int, **args: Any) -> "decklog.Happened | decklog.Absent":
        found = any(request["order"] == order for request in self.requests)
        return decklog.Happened({"found": order}) if found else decklog.Absent()

    def probe(self, **options: Any) -> "decklog.Probe":
        return decklog.Probe(self.find, **{"settle": 0, **options})

    def probe_with_a_request_in_flight(self, settle: float) -> "decklog.Probe":
        """A probe that finds the payment only once `settle` has passed from now."""
        lands_at = time.monotonic() + settle

        def find(**args: Any) -> "decklog.Happened | decklog.Absent":
            if time.monotonic() >= lands_at and not self.paid:
                self.pay(**args)
            return self.find(**args)

        return decklog.Probe(find, settle=settle)


def leave_unknown(scope: "decklog.Scope | decklog.Run", times_out: Any, **options: Any) -> None:
    """Make the refund with a call that times out."""
    with contextlib.suppress(TimeoutError):
        scope.effect(KEY, times_out, **{"args": ARGS, **options})
        raise AssertionError("The call did not time out.")


class Worker:
    """A process that is inside the refund's call, with its intent recorded and nothing sent."""

    def __init__(self, children: Children, url: str, bank: Bank, **options: str) -> None:
        code = "from support import payments; payments.work()"
        self.child: Child = children.python(code, json.dumps({"url": url, "ledger": str(bank.path), **options}))
        assert self.child.read_line() == "calling"

    def pay(self) -> None:
        """Have it pay, and stay inside the call."""
        self.child.send_line("pay and stay")
        assert self.child.read_line() == "calling"

    def finish(self, method: str = "pay") -> str:
        """Have it end the call with this method of the bank. Returns the result as JSON, or the error's name."""
        self.child.thaw()
        self.child.send_line(method)
        return self.child.read_line()


def work() -> None:
    """The worker's side. `run`, `recover` and `host` are optional."""
    options = json.loads(sys.argv[1])
    bank = Bank(options["ledger"])
    recover = {"token": decklog.Token(), "probe": bank.probe(), "repeat": decklog.Repeat()}.get(options.get("recover"))
    if "host" in options:
        system, _, *rest = os.uname()
        os.uname = lambda: os.uname_result((system, options["host"], *rest))

    def call(**args: Any) -> Any:
        while (method := input("calling\n")) == "pay and stay":
            bank.pay(**args)
        return getattr(bank, method)(**args)

    scope = decklog.open(options["url"], actor="worker").agent("billing")
    with scope.run(options["run"]) if "run" in options else contextlib.nullcontext(scope) as acting:
        try:
            print(json.dumps(acting.effect(KEY, call, args=ARGS, recover=recover, safe_errors=[Declined])))
        except Exception as error:
            print(type(error).__name__)
        input()
