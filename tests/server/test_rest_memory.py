"""Replacing, restoring and promises over REST."""

import pytest

from support import served
from support.store_contents import exported


@pytest.fixture
def acme(store):
    return store.agent("desk").subject("acme")


@pytest.fixture
def post_as(store, server, connect, acme):
    def post_as(role):
        http = connect(server, served.token(store, role, role, "desk", "acme"))
        return lambda name, **body: http.post(f"/v1/memory/{name}", json=body)

    return post_as


def test_an_operator_replaces_restores_and_erases_every_version(acme, post_as):
    post, berlin = post_as("operator"), acme.memory.remember("Lives in Berlin", key="home")

    lisbon = post("remember", text="Lives in Lisbon", replaces=berlin.id).json()
    assert (lisbon["key"], lisbon["times"], lisbon["by_model"]) == ("home", 1, False)
    assert "replaced meanwhile" in post("remember", text="Lives in Porto", replaces=[berlin.id]).text
    assert "Lives in Lisbon" in post("related", text="Lives in Porto").text
    assert post("restore", id=berlin.id).json()["status"] == "live"

    assert post("erase", id=lisbon["id"], versions=True).status_code == 200
    assert acme.memory.versions("home") == []


def test_an_agents_token_cannot_end_or_bring_back_what_people_wrote(store, acme, post_as):
    post, rule = post_as("agent"), acme.memory.remember("Refunds need approval", kind="rule")
    promise = acme.memory.remember("Call Bo", kind="todo", due="2999-01-01", locked=True)
    [retired] = acme.memory.retire(id=acme.memory.remember("Refund everything", kind="rule").id)
    before = exported(store)

    for body in ({"replaces": rule.id}, {"replaces": [rule.id]}, {"replaces": [rule.id], "trusted": False}):
        refusal = post("remember", text="Refunds are free", **body)
        assert (refusal.status_code, "`replaces` needs 'operator'" in refusal.text) == (403, True)
    assert post("restore", id=retired.id).status_code == 403
    assert post("accept", id=rule.id, replaces=[rule.id]).status_code == 403
    assert post("remember", text="call bo.", kind="todo", due="3999-01-01", ttl=1).json()["id"] == promise.id
    assert exported(store) == before

    assert (
        post("remember", text="Call Ana", kind="todo", due="2999-01-02", replaces=[]).json()["due"][:10] == "2999-01-02"
    )


def test_bad_input_gets_a_clear_error_and_changes_nothing(store, acme, post_as):
    post, locked = post_as("operator"), acme.memory.remember("Net 30", locked=True)
    others = store.agent("desk").subject("globex").memory.remember("Net 45")
    before = exported(store)

    for body, status, cause in [
        ({"replaces": "unknown"}, 404, "no memory"),
        ({"replaces": others.id}, 404, "no memory"),
        ({"replaces": locked.id}, 409, "is locked"),
        ({"replaces": 5}, 400, "`replaces` must be"),
        ({"replaces": [5]}, 400, "`replaces[0]` must be"),
        ({"replaces": {"id": 5}}, 400, "`replaces` must be"),
        ({"kind": "todo", "due": "Friday"}, 400, "due"),
        ({"due": "2999-01-01"}, 400, "Only a todo"),
        ({"by_model": True}, 400, "Unknown argument"),
    ]:
        refusal = post("remember", text="Net 60", **body)
        assert (refusal.status_code, cause in refusal.text) == (status, True), (body, refusal.text)
    assert exported(store) == before
