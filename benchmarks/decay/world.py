"""The simulated world. It keeps its own record of the truth, and scores each brief against that alone."""

import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import memory_peers
from benchmarks.decay.adapter import STANDING, Adapter, Briefing, Item

HOUR, DAY = 3600, 86_400
LONG_AGO = 60 * DAY
_START = datetime(2031, 1, 6, tzinfo=UTC).timestamp()
_VALUE = re.compile(r"(?<![\w/.-])\d{6}(?![\w/-])")
_minilm = memory_peers.cached_minilm({})


def date(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


@dataclass(frozen=True)
class Fault:
    kind: str
    about: str


@dataclass
class Value:
    """A number that is written once, in one item or reading, so that any text which has it shows that item."""

    number: int
    customer: str | None
    key: str | None
    kind: str
    at: float
    until: float | None = None
    ended: bool = False


class World:
    def __init__(self, adapter: Callable[["World"], Adapter], seed: int, folder: Path, location: str | None) -> None:
        self.dice, self.folder, self.now = random.Random(seed), folder, _START
        self.location = location or str(folder / "store")
        self.model = "working"
        self.counts: Counter[str] = Counter()
        self._values: dict[int, Value] = {}
        self._keyed: dict[tuple[str | None, str], Value] = {}
        (folder / "store").mkdir()
        self.system = adapter(self)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        if self.model == "down":
            raise ConnectionError("the embedding service does not answer")
        # Reversed vectors are as good as the real ones, and of the same size, but cannot be compared with them.
        return [vector[::-1] if self.model == "swapped" else vector for vector in _minilm(texts)]

    def midnight(self, nights: int = 1) -> float:
        return (self.now // DAY + nights) * DAY

    def remember(self, customer: str | None, wording: str, kind: str = "fact", key: str | None = None, **rest) -> int:
        """Tell the system, with a new number in place of `{}`, which is returned."""
        replaces = rest.get("trusted", True) and kind != "belief"
        number = self._record(customer, key if replaces else None, kind, rest.get("until"))
        self.system.remember(customer, Item(wording.format(number), kind, key, **rest))
        return number

    def observe(self, customer: str, key: str, nights: int) -> None:
        until = self.midnight(nights)
        self.system.observe(customer, key, self._record(customer, key, "reading", until), until)

    def retire(self, customer: str | None, key: str) -> None:
        self._keyed.pop((customer, key)).ended = True
        self.system.retire(customer, key)

    def current(self, customer: str, key: str) -> Value | None:
        found = (self._keyed.get((owner, key)) for owner in (customer, None))
        return next((value for value in found if value and not self._has_expired(value)), None)

    def rules(self, customer: str) -> list[Value]:
        keys = {key for (owner, key), value in self._keyed.items() if value.kind in STANDING}
        return [value for key in sorted(keys) if (value := self.current(customer, key))]

    def score(self, day: str, customer: str, brief: Briefing, needs: Sequence[str], faults: Sequence[Fault]) -> None:
        shown = {int(number) for number in _VALUE.findall(brief.text)} & self._values.keys()
        named = {about for _, about in brief.gaps}
        if faults:
            self._count(f"fault/{day}", all(fault.about in named for fault in faults))
            self._count("kind named", all((fault.kind, fault.about) in brief.gaps for fault in faults))
            self._count("extra gap", bool(named - {fault.about for fault in faults}))
        else:
            self._count(f"false gap/{day}", bool(named))
            wanted = [*self.rules(customer), *(self.current(customer, key) for key in needs)]
            self._count("whole", all(value.number in shown for value in wanted))
        wrongs = {self._wrong(customer, self._values[number], brief, shown) for number in shown}
        for wrong in ("replaced", "expired", "foreign", "marked"):
            self._count(f"shown/{wrong}", wrong in wrongs)
        if old := {number for number, value in self._values.items() if self._is_old_mention(customer, value)}:
            self._count("old mention shown", bool(old & shown))

    def ask_for(self, customer: str, queries: dict[str, str], number: int) -> None:
        for how, query in queries.items():
            self._count(f"old mention found {how}", str(number) in self.system.recall(customer, query))

    def _wrong(self, customer: str, value: Value, brief: Briefing, shown: set[int]) -> str | None:
        """An old value is only "marked" if the same brief has its successor, its end date, or a gap for its key."""
        if value.customer not in (None, customer):
            return "foreign"
        if not (value.ended or self._has_expired(value)):
            return None
        successor = self._keyed.get((value.customer, value.key))
        lines = [line for line in brief.text.splitlines() if str(value.number) in line]
        if (
            (successor and successor is not value and successor.number in shown)
            or any(about == value.key for _, about in brief.gaps)
            or f"retired {value.key}" in brief.text
            or (self._has_expired(value) and all(f"until {date(value.until)}" in line for line in lines))
        ):
            return "marked"
        return "replaced" if value.ended else "expired"

    def _record(self, customer: str | None, key: str | None, kind: str, until: float | None) -> int:
        while (number := self.dice.randrange(100_000, 1_000_000)) in self._values:
            pass
        self._values[number] = value = Value(number, customer, key, kind, self.now, until)
        if key is not None:
            if (customer, key) in self._keyed:
                self._keyed[customer, key].ended = True
            self._keyed[customer, key] = value
        return number

    def _has_expired(self, value: Value) -> bool:
        return value.until is not None and value.until <= self.now

    def _is_old_mention(self, customer: str, value: Value) -> bool:
        return value.kind == "mention" and value.customer == customer and self.now - value.at >= LONG_AGO

    def _count(self, what: str, happened: bool) -> None:
        self.counts[f"{what}:of"] += 1
        self.counts[f"{what}:count"] += happened
