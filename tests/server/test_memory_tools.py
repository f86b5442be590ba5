"""What a model sees of its memory, and is told when it changes it."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

import decklog
from decklog import testing
from decklog.integrations import call_tool
from support.desks import DAY
from support.models import Tools, open_requests


@pytest.fixture
def clock():
    return testing.Clock(1_800_000_000)  # This is Friday, 15 January 2027, at 08:00 UTC.


@pytest.fixture
def model(scope):
    return Tools(scope)


def texts(answer):
    return [memory["text"] for memory in answer["memories"]]


def test_a_change_under_another_key_is_found_in_related_and_mended_by_the_same_call(model, scope, clock):
    berlin = model.remember("Mira lives in Berlin", key="home")
    assert (berlin["related"], "next" in berlin) == ([], False)
    clock.advance(30 * DAY)

    first = model.remember("Mira lives in Lisbon now", key="move")
    assert [(each["id"], each["at"]) for each in first["related"]] == [(berlin["id"], "2027-01-15")]
    assert "`replaces`" in first["next"]
    second = model.remember("Mira lives in Lisbon now", key="move", replaces=berlin["id"])

    assert (second["id"], second["related"], second["replaced"][0]["id"]) == (first["id"], [], berlin["id"])
    assert "times" not in second  # Mira has said it only once.
    brief = model.brief(task="Where does Mira live?")
    assert brief["memories"] == [{"id": first["id"], "text": "Mira lives in Lisbon now"}]
    assert brief["today"] == "Sunday 2027-02-14"


def test_a_model_is_told_what_its_key_has_displaced(model):
    model.remember("Answer in German", kind="rule", key="language")
    answer = model.remember("Mira is learning Greek", key="language")

    assert [each["text"] for each in answer["replaced"]] == ["Answer in German"]
    assert all(part in answer["next"] for part in ("another key", "not in every brief"))


def test_dates_are_days_in_the_stores_zone(clock):
    with testing.store(clock=clock, zone="Asia/Tokyo") as store:
        model = Tools(store.agent("desk"))
        assert model.remember("Hold refunds", until="2027-01-15")["until"] == "2027-01-15"
        call = model.remember("Call Ken", due="2027-01-20T15:00")
        assert (call["kind"], call["due"]) == ("todo", "2027-01-20T15:00+09:00")

        clock.advance(7 * 3600 - 1)
        assert texts(model.recall()) == ["Call Ken", "Hold refunds"]
        clock.advance(1)
        assert (texts(model.recall()), model.brief(task="")["today"]) == (["Call Ken"], "Saturday 2027-01-16")


def test_the_list_has_promises_first_and_says_how_to_get_the_rest(model, scope):
    for text, due in (("Later", "2027-09-01"), ("Sooner", "2027-02-01")):
        model.remember(text, due=due)
    for number in range(45):
        scope.memory.remember(f"Fact {number} " + "long " * 200 * (number == 44))

    first = model.recall()
    rest = model.recall(offset=40)

    assert (texts(first)[:2], first["omitted"], "offset 40" in first["next"]) == (["Sooner", "Later"], 7, True)
    assert (len(texts(first)[2]), first["memories"][2]["characters_cut"]) == (500, 508)
    assert (texts(rest)[-1].strip(), rest["omitted"], "next" in rest) == ("Fact 0", 0, False)
    assert len({each["id"] for each in first["memories"] + rest["memories"]}) == 47
    assert texts(model.recall(kind="todo")) == ["Sooner", "Later"]
    assert texts(model.recall(kind="todo", query="sooner fact")) == ["Sooner"]


def test_since_gives_what_was_added_said_again_replaced_and_retired(model, clock):
    ids = {text: model.remember(text)["id"] for text in ("Lives in Berlin", "Has a cat", "Had a migraine", "Is tall")}
    model.forget(model.remember("Was ill")["id"])
    clock.advance(10 * DAY)
    lisbon = model.remember("Moved to Lisbon", replaces=[ids["Lives in Berlin"]])
    model.forget(ids["Has a cat"])
    model.remember("had a migraine.")

    changed = {each["text"]: each for each in model.recall(since="2027-01-20")["memories"]}

    assert {text: each.get("status") for text, each in changed.items()} == {
        "Moved to Lisbon": None,
        "Lives in Berlin": "replaced",
        "Has a cat": "retired",
        "Had a migraine": None,
    }
    assert (changed["Lives in Berlin"]["replaced_by"], changed["Has a cat"]["ended_at"]) == (lisbon["id"], "2027-01-25")
    assert [changed["Had a migraine"][name] for name in ("at", "times", "last_at")] == ["2027-01-15", 2, "2027-01-25"]
    for query in ("Berlin", "Lisbon"):
        assert texts(model.recall(since="yesterday", query=query)) == ["Moved to Lisbon", "Lives in Berlin"]


@pytest.mark.parametrize(
    ("kind", "erase", "is_asked"),
    [("fact", "", True), ("fact", "false", False), ("todo", "", False), ("todo", True, True)],
)
def test_forgetting_asks_a_person_to_erase_unless_a_promise_is_ticked_off(model, scope, kind, erase, is_asked):
    memory_id = model.remember("See the doctor", kind=kind)["id"]

    answers = [model.forget(memory_id, erase=erase) for _ in range(2)]

    assert (answers[0]["status"], answers[1], scope.memory.all()) == ("retired", answers[0], [])
    assert [request.action for request in open_requests(scope)] == ["erase"] * is_asked
    assert ("not erased" in answers[0]["next"]) == is_asked


def test_replacing_an_unknown_ended_locked_or_foreign_id_changes_nothing(scope):
    acme = scope.subject("acme")
    model = Tools(acme)
    own, ended = (model.remember(text)["id"] for text in ("Own", "Ended"))
    model.forget(ended)
    bad = {
        "nonsense": decklog.NotFound,
        ended: decklog.Refused,
        acme.memory.remember("Locked", locked=True).id: decklog.Refused,
        Tools(scope.subject("globex")).remember("Foreign")["id"]: decklog.NotFound,
    }
    before = acme.events()

    for memory_id, error in bad.items():
        with pytest.raises(error):
            model.remember("New", replaces=[own, memory_id])

    with pytest.raises(decklog.NotFound, match="Take the id from recall"):
        model.forget("nonsense")
    assert (acme.events(), texts(model.recall())) == (before, ["Locked", "Own"])


def test_of_two_models_that_replace_one_memory_the_second_is_told_what_won(model, scope):
    old, tool = model.remember("Lives in Berlin")["id"], model._tools["remember"]
    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(lambda city: call_tool(tool, {"text": city, "replaces": old}), ["Lisbon", "Porto"]))

    [lost], [won] = [reply for reply in replies if reply.error], scope.memory.all()
    assert (lost.error, won.id in lost.text, won.text in lost.text) == ("version_conflict", True, True)


def test_no_answer_holds_a_memory_of_another_subject(scope):
    other = Tools(scope.subject("globex"))
    other.remember("Pallets go to Hull", key="depot")
    other.remember("Pallets go to Hull docks", key="depot")
    scope.memory.remember("Pallets are wrapped")
    model = Tools(scope.subject("acme"))

    answers = [
        model.remember("Pallets go to Leith", key="depot", about="globex"),
        model.recall(),
        model.recall(since="2027-01-01"),
        model.recall(since="2027-01-01", query="pallets"),
        model.brief(task="pallets"),
    ]

    assert all("wrapped" in json.dumps(answer) and "Hull" not in json.dumps(answer) for answer in answers)
    assert [each.get("shared") for each in answers[1]["memories"]] == [None, True]


@pytest.mark.parametrize(("letter", "longest"), [("規", 700), ("п", 1100), ("word ", 1000)])
def test_a_rule_is_in_a_default_brief_or_its_writer_was_warned(letter, longest, caplog):
    warned = []
    with testing.store() as store, caplog.at_level(logging.WARNING, "decklog"):
        for length in range(longest * 7 // 10, longest + 1, longest // 100):
            scope, text = store.agent(f"desk {length}"), letter * length
            caplog.clear()
            scope.memory.remember(text, kind="rule", key="tone")
            warned.append("default brief" in caplog.text)
            assert warned[-1] or text in scope.brief("write").text
        assert (warned[0], warned[-1]) == (False, True)

        assert "default brief" in Tools(scope).remember(text, kind="preference")["warning"]
        assert "warning" not in Tools(scope).remember(text)
        caplog.clear()
        with scope.run("job") as run:
            run.note(text, kind="correction")
        assert "default brief" in caplog.text
