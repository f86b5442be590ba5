import itertools
import random
import threading

import pytest

import decklog
from decklog._storage import batches, postgres, sqlite
from decklog._storage.tables import TABLES, UNSCOPED_TABLES
from support.store_contents import exported, leave_unknown, never, orphans, populate, tables, traces
from support.stores import raw_connection


@pytest.fixture
def acme(store):
    return store.agent("triage").subject("acme")


def chatter(count):
    return [{"speaker": "ana", "text": f"zanzibar {number}"} for number in range(count)]


def test_the_registry_has_every_table(store, url):
    assert set(tables(url)) == {table.name for table in TABLES} | set(UNSCOPED_TABLES)


def test_an_erased_subject_leaves_no_trace_and_its_neighbour_is_untouched(store, url, tmp_path):
    gone, neighbour = store.agent("triage").subject("zanzibar"), store.agent("triage").subject("b")
    populate(gone, "zanzibar", tmp_path)
    populate(neighbour, "quixote", tmp_path)
    before = exported(store, subject="b")
    assert gone.history.search("zanzibar")
    assert len(traces(url, "zanzibar")) > 12

    gone.erase(reason="asked for in writing")

    assert (traces(url, "zanzibar"), orphans(url)) == ([], [])
    assert exported(store, subject="b") == before
    assert not gone.history.search("zanzibar", abstain=False)
    assert store.agent("triage").subjects() == ["b"]
    assert [(event.kind, event.reason) for event in gone.events()] == [("scope.erased", "asked for in writing")]


def test_erasing_an_agent_covers_its_subjects_and_no_other_agent(store, url, tmp_path):
    populate(store.agent("triage").subject("acme"), "zanzibar", tmp_path)
    store.agent("triage").memory.remember("zanzibar for all")
    store.agent("triage2").subject("acme").memory.remember("It stays")

    store.agent("triage").erase()

    assert (traces(url, "zanzibar"), orphans(url)) == ([], [])
    assert [scope.agent_name for scope in store.scopes()] == ["triage2"]


def test_subjects_with_like_names_never_read_or_erase_one_another(store):
    left = ["a%", "a_b", "a-b", "acme", "A-B", "acme2"]
    subjects = {name: store.agent("triage").subject(name) for name in left}
    for name, scope in subjects.items():
        scope.memory.remember(f"I am {name}", key="me")
    while left:
        subjects[left.pop(0)].erase()
        for name, scope in subjects.items():
            assert [memory.text for memory in scope.memory.all()] == ([f"I am {name}"] if name in left else [])


@pytest.mark.parametrize("name", [None, "", " \t"])
def test_a_blank_subject_erases_nothing(store, acme, name):
    acme.memory.remember("It stays")
    with pytest.raises(decklog.InvalidInput):
        store.agent("triage").subject(name).erase()
    assert len(acme.memory.all()) == 1


def test_a_done_effect_stays_done_whatever_its_arguments(acme, url):
    with acme.run("monday") as run:
        run.effect("pay:zanzibar", dict, args={"sum": 5})
    acme.erase()
    acme.erase()

    assert acme.effect("pay:zanzibar", never, args={"sum": 6}) is None
    assert (traces(url, "zanzibar"), orphans(url), acme.effects.get("pay:zanzibar")) == ([], [], None)
    with acme.run("monday") as run:
        assert run.effect("pay:zanzibar", never, approval=True) is None
        assert run.effect("thank", lambda: "sent", after=["pay:zanzibar"]) == "sent"


def test_forgetting_effects_reaches_subjects_that_were_erased_before(store, acme, url):
    acme.effect("pay", lambda: 1)
    acme.erase()
    store.agent("triage").erase(forget_effects=True)

    assert not tables(url)["decklog_remnants"]
    assert acme.effect("pay", lambda: 2) == 2


def test_fences_grow_on_and_holders_are_ousted(acme):
    claim, run = acme.claims.begin("deploy"), acme.runs.begin("monday")
    acme.erase()

    with pytest.raises(decklog.LeaseLost):
        run.effect("pay", never)
    with pytest.raises(decklog.LeaseLost):
        acme.claims.renew(claim.ticket)
    assert acme.claims.begin("deploy").fence > claim.fence
    acme.runs.create("monday")
    with acme.runs.next():
        assert acme.events(run="monday")[-1].detail["fence"] == 2


def test_open_effects_are_listed_and_nothing_is_erased(store, acme):
    store.agent("triage").memory.remember("It stays")
    leave_unknown(acme, "refund:1")
    with pytest.raises(decklog.ApprovalPending):
        acme.effect("refund:2", never, approval=True)
    before = exported(store)

    with pytest.raises(decklog.Refused, match=r"'refund:1'.*unknown.*'refund:2'.*awaiting_approval"):
        store.agent("triage").erase()
    with pytest.raises(decklog.InvalidInput):
        acme.erase(force="false")

    assert exported(store) == before


@pytest.mark.parametrize("recover", [None, decklog.Token(), decklog.Probe(lambda **args: decklog.Absent(), settle=0)])
def test_an_unknown_effect_that_was_erased_by_force_still_needs_a_person(acme, url, recover):
    leave_unknown(acme, "refund", args={"order": 1}, recover=recover)
    acme.erase(force=True)

    with pytest.raises(decklog.NeedsReview):
        acme.effect("refund", never, args={"order": 1}, recover=recover)

    assert orphans(url) == []
    acme.effects.resolve("refund", happened=False, worker_stopped=True, version=acme.effects.get("refund").version)
    assert acme.effect("refund", lambda: "sent") == "sent"


def test_an_effect_erased_during_its_call_is_not_taken_for_over(acme):
    probe = decklog.Probe(lambda **args: decklog.Absent(), settle=0, over_after=60)
    acme.effects.begin("refund")
    acme.erase(force=True)

    with pytest.raises(decklog.NeedsReview):
        acme.effect("refund", never, recover=probe)


def test_an_erasure_is_no_way_round_an_approval(acme):
    with pytest.raises(decklog.ApprovalPending):
        acme.effect("refund", never, approval=True)
    acme.effects.deny("refund")
    acme.erase()
    with pytest.raises(decklog.ApprovalPending):
        acme.effect("refund", never)


def test_a_call_that_ends_after_a_forced_erasure_stores_nothing(acme, url):
    def pay():
        acme.erase(force=True)
        return "zanzibar"

    assert acme.effect("pay:zanzibar", pay) == "zanzibar"
    assert (traces(url, "zanzibar"), orphans(url)) == ([], [])


def test_an_interrupted_erasure_is_finished_by_running_it_again(acme, url, monkeypatch):
    acme.effect("pay", dict)
    acme.history.append("talk", chatter(1200))
    write, steps = batches.write, itertools.count()

    def interrupted(*args):
        if next(steps) == 2:
            raise KeyboardInterrupt
        return write(*args)

    monkeypatch.setattr(batches, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        acme.erase()
    assert traces(url, "zanzibar")

    acme.erase()

    assert (traces(url, "zanzibar"), orphans(url), acme.effect("pay", never)) == ([], [], None)


def test_work_that_goes_on_during_erasures_is_never_done_twice(acme, url):
    sent, stop = [], threading.Event()

    def work():
        for number in itertools.count():
            if stop.is_set():
                return
            acme.history.append("talk", chatter(2))
            acme.effect(f"pay:{number}", lambda number: sent.append(number), args={"number": number})

    worker = threading.Thread(target=work)
    acme.history.append("talk", chatter(1200))
    worker.start()
    try:
        while len(sent) < 30 and worker.is_alive():
            acme.erase(force=True)
    finally:
        stop.set()
        worker.join()

    assert len(sent) >= 30
    assert orphans(url) == []
    for number in sent:
        try:
            acme.effect(f"pay:{number}", never, args={"number": number})
        except decklog.NeedsReview:
            assert acme.effects.get(f"pay:{number}").status == "unknown"


def test_tombstones_cost_an_effect_no_round_trip(postgres_url, monkeypatch):
    trips, send = [], postgres.Session.send
    monkeypatch.setattr(postgres.Session, "send", lambda *args, **options: trips.append(1) or send(*args, **options))
    monkeypatch.setattr(postgres.Session, "seems_alive", lambda session: False)  # They are read, and not assumed.
    with decklog.open(postgres_url) as store, store.agent("a").run("r") as run:
        for caller in (run, store.agent("a")):
            trips.clear()
            caller.effect(repr(caller), dict)
            assert len(trips) == 4  # The intent and the outcome: one to read and one to commit.


def test_no_stale_copy_stays_in_a_page_that_other_subjects_share(sqlite_url):
    chance = random.Random(0)
    with decklog.open(sqlite_url) as store:
        for _ in range(120):
            word = f"secret{chance.choice('abcd')}"
            messages = [
                {"speaker": "a", "text": word + " y" * chance.randrange(200), "id": f"{word} {chance.random()}"}
                for _ in range(25)
            ]
            store.agent("a").subject(word).history.append(f"{word} {chance.randrange(20)}", messages)
        for word in ("secreta", "secretb", "secretc"):
            store.agent("a").subject(word).erase()
            assert traces(sqlite_url, word) == []


def test_what_keeps_erased_text_in_the_file_is_reported(sqlite_url, caplog, monkeypatch):
    monkeypatch.setattr(sqlite, "_CHECKPOINT_TRIES", 1)
    with decklog.open(sqlite_url) as store:
        scope = store.agent("a")
        scope.memory.remember("zanzibar")
        with raw_connection(sqlite_url) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM decklog_memories").fetchall()
            scope.erase()
        assert "another reader" in caplog.text
        caplog.clear()
        scope.erase()
        assert (traces(sqlite_url, "zanzibar"), caplog.text) == ([], "")

        monkeypatch.setattr(sqlite, "_REWRITTEN_BYTES", 0)
        scope.erase()
        assert "prune --compact" in caplog.text
