"""What a release has stored opens, whole, in this one."""

import pytest

import decklog
from decklog._service.access_tokens import AccessTokens
from decklog._service.conversations import SessionItems
from release.kept import RELEASED, put
from release.make_stores import WRITTEN_AT, fill, vowels
from support.store_contents import never, populate_format_2, tables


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


def test_it_ends_with_the_tables_and_columns_of_a_new_store(released, url, tmp_path):
    fill(str(tmp_path / "new.db"), tmp_path)
    populate_format_2(released.agent("triage"), "acme")  # These tables are new since the release, and so are empty.

    def columns(of):
        return {name: set(rows[0]) if rows else None for name, rows in tables(of).items()}

    assert columns(url) == columns(str(tmp_path / "new.db"))
