"""decklog: a run, with an effect for each payment. It has no token or probe, since the peers are given none."""

from benchmarks.acting.engines import Agent

import decklog
import decklog._memory.notes
import decklog._storage.migrate
import decklog._storage.postgres  # Loaded ahead, as each engine's drivers are, so that no timing includes an import.
import decklog._storage.sqlite
import decklog._worker.worker


class Engine:
    def __init__(self, store: str, worker: str, agent: Agent, lease: float = 30) -> None:
        self._scope = decklog.open(store, actor=worker, embedder=None).agent("bench")
        self._agent = agent
        self._lease = lease
        self._worker = decklog.Worker(self._scope)

        @self._worker.task("pay")
        def pay_one(run: decklog.Run) -> None:
            run.effect(run.key, agent.pay, args=run.input)

    def run(self, key: str, payments: int) -> None:
        with self._scope.run(key, lease=self._lease) as run:
            for payee, amount in self._agent.plan[:payments]:
                self._agent.before_payment(payee)
                run.effect(f"{key}:{payee}", self._agent.pay, args={"payee": payee, "amount": amount})

    def drain(self, key: str, runs: int) -> None:
        for payee, amount in self._agent.plan[:runs]:
            self._scope.runs.create(f"pay:{key}:{payee}", input={"payee": payee, "amount": amount})
        self._worker.run(until_idle=True)
