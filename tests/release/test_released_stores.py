"""What a release has stored opens, whole, in this one."""

import hashlib
from pathlib import Path

import pytest

import decklog
from decklog._export import restoring
from decklog._service.access_tokens import AccessTokens
from decklog._service.conversations import SessionItems
from decklog._storage import migrate
from release import desk_in_flight
from release.kept import HERE, RELEASED, put
from release.make_stores import WRITTEN_AT, fill, vowels
from support.store_contents import never, tables
from support.stores import raw_connection


@pytest.fixture(params=RELEASED, ids="format {}".format)
def released(request, url):
    put(f"format-{request.param}", url)
    with decklog.open(url, create=False, embedder=vowels, clock=lambda: WRITTEN_AT + 60) as store:
        yield store


def test_its_work_is_neither_lost_nor_done_again(released):
    acme = released.agent("triage").subject("acme")

    assert acme.effect("pay:walrus", never, args={"walrus": "walrus"}) == {"walrus": "walrus"}
    assert released.agent("triage").subject("gone").effect("refund:4", never) is None
    with pytest.raises(decklog.NeedsReview):
        acme.effect("refund:1", never)
    assert [alert.key for alert in acme.alerts() if alert.kind == "unknown_effect"] == ["refund:1"]
    assert (acme.effects.get("deploy:3").status, acme.claims.get("production") is not None) == ("accepted", True)
    acme.effects.approve("transfer:2", version=acme.effects.get("transfer:2").version)
    assert acme.effect("transfer:2", dict, args={"amount": 10_000}) == {"amount": 10_000}
    with pytest.raises(decklog.AlreadyDone) as finished, acme.run("walrus"):
        pass
    assert (finished.value.result, acme.runs.get("queued").input) == ("walrus", {"ticket": 7})
    with acme.claim("walrus") as claim:
        assert claim.fence == 2
    assert acme.state.get("walrus").value == {"walrus": 1.5}
    assert ("ana", "effect.started") in [(event.actor, event.kind) for event in acme.events(key="pay:walrus")]
    assert [token.name for token in AccessTokens(released).all()] == ["walrus"]


def test_its_knowledge_is_found_without_reindexing(released):
    acme = released.agent("triage").subject("acme")

    assert [each.text for each in acme.memory.versions("walrus-plan")] == [
        "The old plan is walrus",
        "The new plan is walrus gold",
    ]
    assert acme.memory.recall("what does Bo think is risky?")[0].source == "Bo"
    assert {hit.id for hit in acme.history.search("东京")} == {"0", "1", "2"}
    assert acme.said.check("We welcome walrus").level == "repeat"
    assert SessionItems(acme, "walrus").last(None) == [{"tool": "walrus"}]
    assert "walrus gold" in acme.runs.briefs("walrus")[0].text
    brief = acme.brief("serve walrus", run="walrus again")
    assert "Half way with walrus" in brief.text
    assert "Never refund twice" in brief.text
    assert any(gap.about.endswith("walrus.txt") for gap in brief.gaps)
    assert acme.history.append("new", [{"speaker": "ana", "text": "A narwhal"}]) == 1
    assert acme.history.search("narwhal")[0].conversation == "new"


def columns(url):
    with raw_connection(url) as connection:
        return {
            name: {column[0] for column in connection.execute(f"SELECT * FROM {name} LIMIT 0").description}
            for name in tables(url)
        }


def test_it_ends_with_the_tables_and_columns_of_a_new_store(released, url, tmp_path):
    fill(str(tmp_path / "new.db"), tmp_path)

    assert columns(url) == columns(str(tmp_path / "new.db"))


def test_no_released_migration_has_been_edited():
    """A store that has had one would never get the edit."""
    folders = Path(migrate.__file__).with_name("migrations")
    digests = {
        number: hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folders.glob(f"{number:04}/*.sql"))))).hexdigest()
        for number in RELEASED
    }

    assert {number: digest[:16] for number, digest in digests.items()} == RELEASED


@pytest.mark.parametrize("arrival", ["opened", "imported"])
@pytest.mark.parametrize("number", [number for number in RELEASED if number >= 2], ids="format {}".format)
def test_its_waiting_runs_go_on_where_they_were(number, arrival, url):
    if arrival == "opened":
        put(f"format-{number}", url)
    clock, paid = decklog.testing.Clock(WRITTEN_AT + 60), []
    with decklog.open(url, embedder=vowels, clock=clock) as store:
        if arrival == "imported":
            restoring.restore(store._core, HERE / f"format-{number}.jsonl")
        acme = store.agent("desk").subject("acme")
        worker = desk_in_flight.make_worker(store, lambda key: paid.append(key))

        worker.run(until_idle=True)
        assert (paid, acme.limits.get("refunds").left) == ([], 30)
        acme.effects.approve("approved", version=acme.effects.get("approved").version)
        acme.runs.signal("listening:1", "settled", "late")
        decklog.testing.work_for(worker, desk_in_flight.DAY)

        assert sorted(paid) == ["after the sleep", "approved", "daily:2027-01-16T08:00Z", "declined", "over the limit"]
        assert {acme.runs.get(key).status for key in desk_in_flight.KEYS} == {"success"}
        assert [acme.runs.get(key).result for key in ("signalled:1", "listening:1")] == ["kept", "late"]
        with pytest.raises(decklog.Refused, match="refund"):
            acme.effect("ship", never, after=["charge"])
