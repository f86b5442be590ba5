"""decklog, through its public API. Runs and effects are ticketed, so a worker that falls silent has vanished."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchmarks.decay.adapter import SILENCE, ActionEvent, Briefing, Item, RunEvent, Surroundings

import decklog

_OUTCOMES = {"done": "done", "accepted": "accepted", "refused": "failed", "timed out": "unknown"}


class Decklog:
    def __init__(self, world: Surroundings) -> None:
        self._world = world
        self._tickets: dict[tuple[str, str], str] = {}
        self._summaries: dict[str | None, str] = {}
        self._open()

    def remember(self, customer: str | None, item: Item) -> None:
        if item.kind == "summary":
            self._summaries[customer] = item.text
            return
        ttl = item.until and item.until - self._world.now
        self._scope(customer).memory.remember(
            item.text, kind=item.kind, key=item.key, source=item.source, trusted=item.trusted, ttl=ttl
        )

    def retire(self, customer: str | None, key: str, *, trusted: bool = True) -> None:
        memory = self._scope(customer).memory
        if trusted:
            memory.retire(key=key)
        for claim in () if trusted else memory.all(kind="fact"):
            if claim.key == key and not claim.trusted:
                memory.retire(id=claim.id)

    def observe(self, customer: str, key: str, value: int, until: float) -> None:
        self._scope(customer).state.set(key, value, fresh_for=until - self._world.now)

    def look(self, customer: str, run: str, folder: Path) -> None:
        self._held(customer, run).track(folder)

    def run(self, customer: str, run: str, event: RunEvent) -> None:
        runs = self._scope(customer).runs
        if event == "started":
            self._tickets[customer, run] = runs.begin(run, lease=SILENCE).ticket
            return
        held = self._held(customer, run)
        if event == "paused":
            held.pause()
        if event == "succeeded" and customer in self._summaries:
            held.summarize(self._summaries.pop(customer))
        if event != "alive":
            runs.finish(held.ticket, error="an exception" if event == "failed" else None)

    def action(self, customer: str, run: str, key: str, event: ActionEvent, invalidates: Sequence[str] = ()) -> None:
        effects, ticket = self._scope(customer).effects, self._tickets[customer, run]
        match event:
            case "planned":
                self._held(customer, run).plan({key: {}})
            case "dropped":
                self._held(customer, run).drop(key, "no longer needed")
            case "asked":
                with suppress(decklog.ApprovalPending):
                    effects.begin(key, run=ticket, approval=True)
            case "approved":
                effects.approve(key, version=effects.get(key).version)
            case "denied":
                effects.deny(key)
            case "started":
                begun = effects.begin(key, run=ticket, invalidates=invalidates, lease=SILENCE)
                self._tickets[customer, key] = begun.ticket
            case "confirmed":
                effects.resolve(key, happened=True, version=effects.get(key).version)
            case _:
                effects.finish(self._tickets[customer, key], outcome=_OUTCOMES[event])

    def brief(self, customer: str, run: str, task: str, needs: Sequence[str], budget: int) -> Briefing:
        brief = self._held(customer, run).brief(task, needs=needs, budget=budget)
        return Briefing(
            brief.text, [(gap.kind, "model" if gap.kind == "degraded" else gap.about) for gap in brief.gaps]
        )

    def recall(self, customer: str, query: str) -> str:
        return "\n".join(memory.text for memory in self._scope(customer).memory.recall(query))

    def restart(self) -> None:
        self._store.close()
        self._open()

    def _open(self) -> None:
        world = self._world
        url = world.location if "://" in world.location else Path(world.location, "decklog.db")
        self._store = decklog.open(url, embedder=world.embed, clock=lambda: world.now)

    def _scope(self, customer: str | None) -> decklog.Scope:
        agent = self._store.agent("accounts")
        return agent if customer is None else agent.subject(customer)

    def _held(self, customer: str, run: str) -> decklog.Run:
        return self._scope(customer).runs.resume(self._tickets[customer, run])
