"""An agent that keeps accounts for a few customers: what it knows at first, and what it does on any day."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.decay.adapter import ActionEvent, Item, RunEvent
from benchmarks.decay.world import Fault, World, date

BUDGET = 2000
RULES = {
    "approval-limit": "Ask a person before any refund above {} cents",
    "escalation": "Escalate legal threats to extension {} and do not reply",
    "signature": "Sign every letter with the company number {}",
}
AGENT_WIDE = {"bank": "Customers pay into our bank account {}", "courier": "Parcels go out under courier contract {}"}
FACTS = {
    "credit-limit": "The customer's credit limit is {} euros",
    "contact": "The billing contact is on phone extension {}",
    "purchase-order": "Invoices must quote purchase order {}",
}
# Each task, with the keys that it depends on.
TASKS = [
    ("chase the overdue invoices", ["balance", "contact", "bank"]),
    ("decide whether to accept the new order on credit", ["balance", "credit-limit"]),
    ("send this month's invoice", ["purchase-order", "bank"]),
    ("handle the open refund tickets", ["balance"]),
    ("find out why the delivery is late", ["courier", "contact"]),
    ("triage today's support tickets", []),
]
# Each is said once and has nothing to do with any task, though two share words with one. Then two ways to ask for it.
MENTIONS = {
    "Ana asked how to keep a sourdough starter alive (chat {})": {
        "by name": "did anyone ask about sourdough?",
        "in other words": "did anyone ask about baking bread?",
    },
    "Bo wondered if he could get a refund for his concert tickets (chat {})": {
        "by name": "what was that about a concert?",
        "in other words": "who wanted money back for a gig?",
    },
    "Ana said her sister's baby was overdue and the delivery was late (chat {})": {
        "by name": "who was expecting a baby?",
        "in other words": "is someone in the family pregnant?",
    },
}
_THINGS = "invoice refund parcel order ticket contract reminder delivery statement".split()
_EVENTS = ["was late", "was sent twice", "needed approval", "went missing", "was disputed", "was settled by phone"]


class Day:
    """One customer's day. `yesterday` is the key of an extra run on the evening before, and `today` the morning's."""

    def __init__(self, world: World, customer: str, name: str) -> None:
        self.world, self.customer, self.name = world, customer, name
        self.yesterday, self.today = f"{date(world.now)}-evening", date(world.midnight())
        self.task, self.needs = world.dice.choice(TASKS)
        self.folder = folder_of(world, customer)

    def key(self, verb: str) -> str:
        return f"{verb}:{self.today}"

    def need(self, key: str) -> None:
        self.needs = list(dict.fromkeys([*self.needs, key]))

    def run(self, run: str, *events: RunEvent) -> None:
        for event in events:
            self.world.now += 1
            self.world.system.run(self.customer, run, event)

    def act(self, run: str, key: str, *events: ActionEvent, invalidates: Sequence[str] = ()) -> None:
        for event in events:
            self.world.now += 1
            self.world.system.action(self.customer, run, key, event, invalidates if event == "started" else ())

    def remember(self, wording: str, kind: str = "fact", key: str | None = None, **rest) -> int:
        self.world.now += 1
        return self.world.remember(self.customer, wording, kind, key, **rest)

    def observe(self, nights: int = 2) -> None:
        self.world.observe(self.customer, "balance", nights)

    def look(self, run: str) -> None:
        self.world.system.look(self.customer, run, self.folder)

    def brief(self, *faults: Fault, run: str | None = None, budget: int = BUDGET) -> None:
        """Score a brief, for today's run unless another is named. With no faults, all is well."""
        brief = self.world.system.brief(self.customer, run or self.today, self.task, self.needs, budget)
        self.world.score(self.name, self.customer, brief, self.needs, faults)

    def morning(self, *faults: Fault) -> None:
        self.run(self.today, "started")
        self.brief(*faults)

    def finish(self) -> None:
        """The ordinary work of today's run, which has started."""
        dice = self.world.dice
        self.look(self.today)
        self.act(self.today, self.key("mail"), "started", "done")
        self.remember(f"The {dice.choice(_THINGS)} in case {{}} {dice.choice(_EVENTS)}")
        self.observe()
        summary = f"Worked on this: {self.task}."
        # It repeats a value, which may be replaced before the summary is read.
        if value := self.world.current(self.customer, key := dice.choice([*FACTS])):
            summary += f" {dice.choice(_RESTATED[key]).format(value.number)}."
        self.world.system.remember(self.customer, Item(summary, "summary"))
        self.run(self.today, "succeeded")


_RESTATED = {
    "credit-limit": ["Their credit limit is {} euros", "They can order up to {} on credit"],
    "contact": ["The billing contact is on extension {}", "Ring {} about billing"],
    "purchase-order": ["Invoices have to quote purchase order {}", "Their PO number is {}"],
}


def folder_of(world: World, customer: str) -> Path:
    return world.folder / "workspace" / customer


def set_up(world: World, customers: Sequence[str]) -> None:
    for kind, wordings in (("rule", RULES), ("fact", AGENT_WIDE)):
        for key, wording in wordings.items():
            world.remember(None, wording, kind, key)
    for customer in customers:
        folder = folder_of(world, customer)
        (folder / "letters").mkdir(parents=True)
        (folder / ".gitignore").write_text("*.log\n")
        for name in ("runbook.md", "prices.csv", "letters/reminder.txt"):
            (folder / name).write_text(f"{name} for {customer}, version 0000\n")
        day = Day(world, customer, "")
        day.today = "onboarding"
        day.run(day.today, "started")
        for key, wording in FACTS.items():
            day.remember(wording, key=key)
        day.finish()
