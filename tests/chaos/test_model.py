"""Any sequence of calls on runs and effects gives the answers of one small model, on both databases."""

import os

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import decklog
from chaos.model import Attempt, Entry, Model

LEASE, LEAP, TOKEN_TTL = 600, 700, 1000
EFFECTS, RUNS = ("a", "b"), ("r", "s")
TICKETS_KEPT = 10  # The store may forget the ticket of an attempt that is further back, and settled.
RECOVERIES = {
    None: None,
    "token": decklog.Token(ttl=TOKEN_TTL),
    "repeat": decklog.Repeat(),
    "happened": decklog.Probe(lambda: decklog.Happened("found"), settle=0),
    "absent": decklog.Probe(decklog.Absent, settle=0),
}

effect_keys, run_keys = st.sampled_from(EFFECTS), st.sampled_from(RUNS)
recoveries = st.sampled_from(list(RECOVERIES))
how_far_back = st.integers(0, 3)


def answer(call, *args, **options):
    """The code of the error that the call raises, or else "ok" and what it returns."""
    try:
        return "ok", call(*args, **options)
    except decklog.DecklogError as error:
        return error.code, None


class Machine(RuleBasedStateMachine):
    def __init__(self, store, clock):
        super().__init__()
        self.scope = store.agent(os.urandom(8).hex())
        self.clock = clock
        self.model = Model()
        self.tickets = {}

    def issued(self, kind):
        return [one for one in self.tickets if isinstance(one, kind)]

    def recent(self, kind, back):
        issued = self.issued(kind)
        return issued[-1 - back % len(issued)] if issued else None

    @rule()
    def let_every_lease_expire(self):
        self.clock.advance(LEAP)
        self.model.leap()

    @rule(key=run_keys, allow_unknown=st.booleans())
    def enter_run(self, key, allow_unknown):
        expected = self.model.enter(key, allow_unknown)
        code, run = answer(self.scope.runs.begin, key, lease=LEASE, allow_unknown=allow_unknown)
        assert code == ("ok" if isinstance(expected, Entry) else expected)
        if run:
            self.tickets[expected] = run.ticket

    @precondition(lambda self: self.issued(Entry))
    @rule(back=how_far_back, error=st.sampled_from([None, "it raised"]))
    def leave_run(self, back, error):
        entry = self.recent(Entry, back)
        assert answer(self.scope.runs.finish, self.tickets[entry], error=error)[0] == self.model.leave(entry, error)

    @rule(key=run_keys, decision=st.sampled_from(["cancel", "reopen", "release"]))
    def decide_on_run(self, key, decision):
        assert answer(getattr(self.scope.runs, decision), key)[0] == getattr(self.model, decision)(key)

    @rule(key=effect_keys, recover=recoveries, back=st.none() | how_far_back)
    def begin_effect(self, key, recover, back):
        if len(self.model.effects[key].attempts) == TICKETS_KEPT:
            return
        entry = None if back is None else self.recent(Entry, back)
        expected = self.model.begin(key, recover, entry)
        code, begun = answer(
            self.scope.effects.begin, key, recover=RECOVERIES[recover], run=self.tickets.get(entry), lease=LEASE
        )
        if isinstance(expected, Attempt):
            assert (code, begun and begun.go) == ("ok", True)
            self.tickets[expected] = begun.ticket
        elif expected == "replay":
            assert (code, begun and (begun.go, begun.result)) == ("ok", (False, self.model.effects[key].result))
        else:
            assert code == expected

    @rule(key=effect_keys, first=recoveries, second=recoveries, back=st.none() | how_far_back)
    def lose_a_worker_and_try_again(self, key, first, second, back):
        """Three steps that chance would seldom put in a row, and after which most of the rules apply."""
        self.begin_effect(key, first, back)
        self.let_every_lease_expire()
        self.begin_effect(key, second, back)

    @precondition(lambda self: self.issued(Attempt))
    @rule(back=how_far_back, outcome=st.sampled_from(["failed", "unknown", "done"]))
    def finish_effect(self, back, outcome):
        attempt = self.recent(Attempt, back)
        result = self.issued(Attempt).index(attempt) if outcome == "done" else None
        code, _ = answer(self.scope.effects.finish, self.tickets[attempt], outcome=outcome, result=result)
        assert code == self.model.finish(attempt, outcome, result)

    @precondition(lambda self: self.issued(Attempt))
    @rule(back=how_far_back, happened=st.booleans(), stopped=st.booleans(), stale=st.booleans())
    def resolve_effect(self, back, happened, stopped, stale):
        key = self.recent(Attempt, back).key
        code, _ = answer(
            self.scope.effects.resolve,
            key,
            happened=happened,
            version=self.scope.effects.get(key).version - stale,
            result="by hand" if happened else None,
            worker_stopped=stopped,
        )
        assert code == ("version_conflict" if stale else self.model.resolve(key, happened, stopped))

    @invariant()
    def the_store_reads_as_the_model(self):
        assert {one.key: (one.status, one.result, one.run, one.attempts) for one in self.scope.effects.all()} == {
            key: (one.status, one.result, one.run, len(one.attempts))
            for key, one in self.model.effects.items()
            if one.status
        }
        assert {run.key: run.status for run in self.scope.runs.all()} == {
            key: status for key in RUNS if (status := self.model.run_status(key))
        }


def test_runs_and_effects_behave_as_the_model(url, clock):
    with decklog.open(url, clock=clock, embedder=None) as store:
        run_state_machine_as_test(lambda: Machine(store, clock), settings=hypothesis.settings(stateful_step_count=30))
