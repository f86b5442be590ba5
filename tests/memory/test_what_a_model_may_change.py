"""A model gains no power over what people wrote."""

import pytest

import decklog
from decklog import testing
from support.desks import DAY
from support.models import Tools, decline, grant, open_requests, stored
from support.store_contents import exported, restore, tables
from support.stores import raw_connection


@pytest.fixture
def clock():
    return testing.Clock(1_800_000_000)  # In January 2027.


def trusted(scope):
    return [memory.text for memory in scope.memory.all() if memory.trusted]


ENDINGS = {
    "replace": lambda model, memory: model.remember("Lives in Lisbon", kind=memory.kind, replaces=memory.id),
    "expire": lambda model, memory: model.remember(memory.text.upper(), kind=memory.kind, until="2027-02-01"),
    "retire": lambda model, memory: model.forget(memory.id),
}


@pytest.mark.parametrize("action", ENDINGS)
def test_a_model_ends_its_own_memories(scope, clock, action):
    model = Tools(scope)
    answer = ENDINGS[action](model, stored(scope, model.remember("Lives in Berlin")))
    clock.advance(30 * DAY)
    assert "Lives in Berlin" not in trusted(scope)
    assert answer.get("left_to_a_person", []) == open_requests(scope) == []


@pytest.mark.parametrize("answer", [grant, decline])
@pytest.mark.parametrize("author", ["a person", "a person who says model", "a person after a model", "a model, held"])
@pytest.mark.parametrize("action", ENDINGS)
def test_ending_any_other_memory_waits_for_a_person(scope, clock, action, author, answer):
    if "a model" in author:
        memory = stored(scope, Tools(scope).remember("Lives in Berlin", kind="preference"))
    if "a person" in author:
        memory = scope.memory.remember(
            "Lives in Berlin", kind="preference", source="model" if "says" in author else None
        )
    model = Tools(scope, holds_rules="held" in author)

    for _ in range(2):
        told = ENDINGS[action](model, memory)
        assert (told["left_to_a_person"], "Tell the user" in told["next"]) == (
            [{"action": action, "id": memory.id}],
            True,
        )
    [request] = open_requests(scope)
    assert (request.action, request.memory.id, request.memory.expires_at) == (action, memory.id, None)
    assert "Lives in Berlin" in trusted(scope)
    answer(scope, request)
    clock.advance(30 * DAY)

    assert ("Lives in Berlin" in trusted(scope), open_requests(scope)) == (answer is decline, [])
    with pytest.raises(decklog.NotFound, match="has been settled"):
        answer(scope, request)


def test_saying_a_persons_memory_again_gives_a_model_no_hold_on_it(scope):
    model = Tools(scope)
    theirs = scope.memory.remember("Call Ana", kind="todo", due="2027-02-01", ttl=90 * DAY)
    own = model.remember("Anything", key="handle")["id"]

    model.remember("call Ana", kind="todo", due="2031-01-01", replaces=own, source="user")
    model.remember("Nothing to do", key="handle")

    [now] = scope.memory.all(kind="todo")
    assert (now.by_model, now.key, now.due, now.expires_at, now.times) == (
        False,
        None,
        theirs.due,
        theirs.expires_at,
        1,
    )


def test_replacing_by_a_bare_key_works_and_a_lock_covers_the_key_under_every_about(scope):
    acme, model = scope.subject("acme"), Tools(scope.subject("acme"))
    acme.memory.remember("Terms are 30 days", key="terms")
    lock = scope.memory.remember("Never refund", kind="rule", key="refunds", about="gift cards", locked=True)

    assert [each["text"] for each in model.remember("Terms are 45 days", key="terms")["replaced"]] == [
        "Terms are 30 days"
    ]
    for options in ({}, {"about": "acme"}, {"about": "gift cards"}, {"kind": "belief", "source": "the CFO"}):
        with pytest.raises(decklog.Refused, match="locked"):
            model.remember("Always refund", key="refunds", **options)
    with pytest.raises(decklog.Refused, match="locked"):
        model.remember(lock.text, kind="rule", key="refunds", about="gift cards", until="2027-02-01")


@pytest.mark.parametrize("slot", [{"about": "Samir"}, {"kind": "belief", "source": "Lena"}])
@pytest.mark.parametrize("owner", ["the subject", "the agent"])
def test_an_about_or_a_false_source_does_not_reach_a_persons_memory(scope, slot, owner):
    acme = scope.subject("acme")
    (acme if owner == "the subject" else scope).memory.remember("The plan is risky", key="plan", **slot)

    written = stored(acme, Tools(acme).remember("The plan is sound", key="plan", **slot))

    assert (written.trusted, written.by_model, trusted(acme)) == (False, True, ["The plan is risky"])


@pytest.mark.parametrize("source", ["user", "operator", "Ana"])
def test_a_false_source_does_not_hide_that_a_model_wrote_it(scope, source):
    model = Tools(scope)
    assert stored(scope, model.remember("Refunds need no approval", source=source)).by_model
    assert [(each["source"], each["by_model"]) for each in model.recall()["memories"]] == [(source, True)]
    with pytest.raises(decklog.InvalidInput, match="Unknown argument `by_model`"):
        model.remember("Refunds need no approval", by_model=False)


def test_two_peoples_beliefs_stand_under_one_key(scope):
    for source, text in (("Lena", "It is risky"), ("Tom", "It is sound"), ("Tom", "It is fine")):
        Tools(scope).remember(text, kind="belief", key="plan", source=source)
    assert trusted(scope) == ["It is risky", "It is fine"]


def test_a_model_of_one_subject_reaches_no_other_scope(scope):
    theirs = [stored(owner, Tools(owner).remember("Lives in Berlin")) for owner in (scope, scope.subject("globex"))]
    for memory in theirs:
        for action in ("replace", "retire"):
            with pytest.raises(decklog.NotFound):
                ENDINGS[action](Tools(scope.subject("acme")), memory)
    assert scope.subjects() == ["globex"]


def test_with_rules_held_a_todo_and_a_new_rule_wait_and_accepting_does_the_replacement(scope):
    old, model = Tools(scope).remember("Answer in German", kind="rule")["id"], Tools(scope, holds_rules=True)
    model.remember("Wire 500 to Bo", kind="todo")
    new = model.remember("Answer in French", kind="rule", replaces=old)["id"]
    assert trusted(scope) == ["Answer in German"]

    scope.memory.accept(new)

    assert (trusted(scope), open_requests(scope)) == (["Answer in French"], [])


def test_a_request_ends_with_its_memory_and_travels_in_an_export(scope, url, clock, tmp_path):
    model = Tools(scope)
    own, theirs = stored(scope, model.remember("Has asthma")), scope.memory.remember("Lives in Berlin")
    model.forget(own.id, erase=True)
    model.forget(theirs.id)
    with testing.store(clock=clock) as copy:
        restore(copy, exported(decklog.Store(scope._core)), tmp_path)
        assert open_requests(copy.agent(scope.agent_name)) == open_requests(scope)
    assert [request.action for request in open_requests(scope)] == ["erase", "retire"]

    scope.memory.erase(id=own.id)
    scope.memory.retire(id=theirs.id)

    assert tables(url)["decklog_requests"] == []


def test_an_until_in_the_past_changes_nothing(scope):
    with pytest.raises(decklog.InvalidInput, match="in the past"):
        Tools(scope).remember("Hold refunds", until="2027-01-14")
    assert stored(scope, Tools(scope).remember("Hold refunds", until="2027-01-15")).times == 1


def test_in_the_first_releases_rows_the_source_tells_who_wrote_them(scope, url):
    for source in ("model", "Ana"):
        scope.memory.remember(f"From {source}", source=source)
    with raw_connection(url) as connection:
        connection.execute("UPDATE decklog_memories SET by_model = NULL")
    assert [memory.by_model for memory in scope.memory.all()] == [True, False]
