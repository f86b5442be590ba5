"""Erasure takes all the versions of a memory and no other, and the versions of effects never begin again."""

import asyncio
import json
from contextlib import suppress
from functools import partial

import pytest
from click.testing import CliRunner

import decklog
from decklog import aio
from decklog._cli.group import cli
from decklog._memory import decisions, memories
from decklog._storage import batches
from support.store_contents import exported, never, orphans, restore, tables, traces


@pytest.fixture
def acme(store):
    return store.agent("triage").subject("acme")


@pytest.fixture
def command(url):
    def run(verb, *words):
        return CliRunner().invoke(cli, [verb, "--store", url, "--agent", "triage", "--subject", "acme", *words])

    return run


def corrected(scope, *texts, **how):
    def correct(memory_id, text, tx):
        return decisions.correct(tx, scope._address, memories.TABLE.get(tx, scope._address, memory_id), text, None)

    found = [scope.memory.remember(texts[0], **how)]
    for text in texts[1:]:
        found.append(scope._core.database.write(partial(correct, found[-1].id, text)))
    return found


def phones(scope):
    scope.memory.remember("It was zanzibar 1", key="phone", about="Milton")
    scope.memory.remember("Samir has 5550123", key="phone", about="Samir")
    scope.memory.remember("A page says zanzibar 3", key="phone", about="Milton", trusted=False)
    return scope.memory.remember("It is zanzibar 2", key="phone", about="Milton")


@pytest.mark.parametrize("named", [0, 2])
@pytest.mark.parametrize("how", [{}, {"trusted": False}, {"kind": "belief", "source": "bo"}])
def test_any_version_of_a_keyless_memory_leads_to_all(acme, url, named, how):
    found = corrected(acme, "Zanzibar one", "Zanzibar two", "Zanzibar three", **how)
    corrected(acme, "Tea is at three", "Tea is at four")

    assert acme.memory.erase(id=found[named].id, versions=True) == 3

    assert (traces(url, "zanzibar"), orphans(url)) == ([], [])
    assert [memory.text for memory in acme.memory.all()] == ["Tea is at four"]


def test_versions_stay_linked_when_one_between_them_is_gone_and_when_two_lines_meet(acme, url):
    first, middle, _ = corrected(acme, "Zanzibar one", "Zanzibar two", "Zanzibar three")
    corrected(acme, "Zanzibar four", "Zanzibar five", "Zanzibar three")

    assert acme.memory.erase(id=middle.id) == 1
    assert acme.memory.erase(id=first.id, versions=True) == 4

    assert traces(url, "zanzibar") == []


def test_versions_stay_linked_through_an_export(store, acme, tmp_path):
    _, last = corrected(acme, "Zanzibar one", "Zanzibar two")
    with decklog.open(tmp_path / "other.db") as other:
        restore(other, exported(store), tmp_path)

        assert other.agent("triage").subject("acme").memory.erase(id=last.id, versions=True) == 2


@pytest.mark.parametrize("days", [[[1], [2]], [[1, 2]]], ids=["two files", "one file"])
def test_the_versions_of_an_imported_memory_go_together(acme, url, command, tmp_path, days):
    for each in days:
        items = [{"id": "m1", "memory": f"Zanzibar {day}", "updated_at": f"2026-01-0{day}T00:00:00Z"} for day in each]
        (tmp_path / "mem0.json").write_text(json.dumps({"results": [{"id": "m2", "memory": "It stays"}, *items]}))
        assert command("import", str(tmp_path / "mem0.json")).exit_code == 0

    ended = command("erase", "--id", acme.memory.all()[-1].id, "--versions", "--yes", "--json")

    assert (json.loads(ended.stdout)["memories"], traces(url, "zanzibar")) == (2, [])
    assert [memory.text for memory in acme.memory.all()] == ["It stays"]


@pytest.mark.parametrize("door", ["about", "versions", "aio", "command"])
def test_erasing_one_persons_phone_leaves_anothers(acme, url, command, door):
    async def erase_awaited():
        async with await aio.open(url) as store:
            await store.agent("triage").subject("acme").memory.erase(key="phone", about="Milton")

    last = phones(acme)

    {
        "about": lambda: acme.memory.erase(key="phone", about="Milton"),
        "versions": lambda: acme.memory.erase(id=last.id, versions=True),
        "aio": lambda: asyncio.run(erase_awaited()),
        "command": lambda: command("erase", "--key", "phone", "--about", "Milton", "--yes"),
    }[door]()

    assert traces(url, "zanzibar") == []
    assert [memory.about for memory in acme.memory.versions("phone")] == ["Samir"]


def test_the_versions_of_one_persons_belief_leave_anothers(acme):
    toms = acme.memory.remember("It is late", kind="belief", key="launch", source="tom")
    acme.memory.remember("It is early", kind="belief", key="launch", source="lena")

    assert acme.memory.erase(id=toms.id, versions=True) == 1


def test_an_erasure_that_is_narrowed_wrongly_erases_nothing(store, acme, command):
    last, before = phones(acme), exported(store)

    with pytest.raises(decklog.NotFound, match="about 'Peter'"):
        acme.memory.erase(key="phone", about="Peter")
    for wrong in ({"id": last.id, "about": "Samir"}, {"key": "phone", "about": ""}, {"id": last.id, "versions": "no"}):
        with pytest.raises(decklog.InvalidInput):
            acme.memory.erase(**wrong)
    for words in (["--about", "Milton"], ["--versions"]):
        assert "nothing was erased" in command("erase", *words, "--yes").stderr

    assert exported(store) == before


def ask(scope, cents):
    with suppress(decklog.ApprovalPending):
        scope.effect("refund", never, args={"cents": cents}, approval=True)
    return scope.effects.get("refund").version


@pytest.mark.parametrize("forget", [False, True])
def test_the_highest_version_is_kept_from_the_batch_that_deletes_it(acme, url, monkeypatch, forget):
    def last_versions():
        return [row["last_version"] for row in tables(url)["decklog_erasures"]]

    highest = acme.effects.approve("refund", version=ask(acme, 5)).version
    monkeypatch.setattr("decklog._erasure.scope_erasure._BATCH_ROWS", 1)
    write = batches.write

    def interrupted(*args):
        write(*args)
        if not tables(url)["decklog_effects"]:
            raise KeyboardInterrupt

    monkeypatch.setattr(batches, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        acme.erase(force=True, forget_effects=forget)
    monkeypatch.setattr(batches, "write", write)
    assert last_versions() == [highest]

    acme.erase(forget_effects=True)
    acme.erase(forget_effects=True)

    assert last_versions() == [highest]


@pytest.mark.parametrize("forget", [False, True])
@pytest.mark.parametrize("moved", [False, True], ids=["in place", "through an export"])
def test_an_approval_from_before_an_erasure_matches_no_new_request(store, acme, tmp_path, forget, moved):
    seen = []
    for cents in (5, 6):
        seen.append(ask(acme, cents))
        acme.erase(force=True, forget_effects=forget)
    with decklog.open(tmp_path / "other.db") as other:
        if moved:
            acme = other.agent("triage").subject("acme")
            acme.erase()
            restore(other, exported(store), tmp_path)

        assert ask(acme, 5_000_000) > max(seen)
        for version in seen:
            with pytest.raises(decklog.VersionConflict):
                acme.effects.approve("refund", version=version)
