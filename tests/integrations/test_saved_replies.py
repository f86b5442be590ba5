"""An agent inside a worker's task waits without asking its model, and goes on from the replies that it had."""

import asyncio
import json
import signal

import pytest
from chat_agents import (
    MAIN,
    WITH_REPLIES,
    Desk,
    Script,
    chat_model,
    langchain,
    langchain_without_checkpoints,
    pydantic_ai,
    work_in_a_process,
)
from test_stable_prompts import DAY, added, each_of, prune

import decklog
from decklog import testing
from decklog.integrations import once
from support.store_contents import exported

LOOK_UP = ("look_up", {"order": 1})


@pytest.fixture
def desk(sqlite_url, clock, _opened_at_once):
    with decklog.open(sqlite_url, embedder=None, clock=clock) as store:
        yield store.agent("desk")


@pytest.fixture
def acme(desk):
    return desk.subject("acme")


def refund_of(order):
    return "refund", {"order": order}


def approve(scope, key):
    scope.effects.approve(key, version=scope.effects.get(key).version)


def waits(scope):
    run = scope.runs.get("chat")
    return run.status, [wait.kind for wait in run.waits]


def speakers(scope):
    return [message.speaker for message in scope.history.read("acme-chat")]


@each_of(WITH_REPLIES)
def test_an_approval_and_a_sleep_park_the_run_and_no_reply_is_asked_for_twice(build, desk, acme, tmp_path):
    served = Desk(desk, build, tmp_path)
    calls = [LOOK_UP, ("remember", {"text": "They are in Leith"}), refund_of(1), refund_of(101), ("hold", {}), LOOK_UP]
    acme.runs.create("chat", input=calls)

    testing.work_for(served.worker, DAY)
    assert (waits(acme), len(served.script.requests), served.paid) == (("waiting", ["approval"]), 4, [1])
    approve(acme, "refund:101")
    served.worker.run(until_idle=True)
    assert (waits(acme), len(served.script.requests), served.paid) == (("waiting", ["sleep"]), 5, [1, 101])
    testing.work_for(served.worker, 2 * DAY)

    run = acme.runs.get("chat")
    assert (run.status, run.attempts, served.paid) == ("success", 3, [1, 101])
    assert len(added(served.script.requests)) == len(calls) + 1
    assert "'refunded 101', 'held'" in run.result
    assert speakers(acme) == ["user", "assistant"]
    assert acme.memory.recall("Leith")[0].times == 1


@each_of([*MAIN, langchain_without_checkpoints])
def test_after_a_kill_it_goes_on_from_the_saved_replies(build, sqlite_url, tmp_path):
    with decklog.open(sqlite_url, embedder=None) as store:
        acme = store.agent("desk").subject("acme")
        acme.runs.create("chat", input=[LOOK_UP, refund_of(1), "die", refund_of(2)])
        assert work_in_a_process(sqlite_url, build, tmp_path) == -signal.SIGKILL
        acme.memory.remember("Never promise a date", kind="rule")

        served = Desk(store.agent("desk"), build, tmp_path)
        served.worker.run(until_idle=True)

        assert (acme.runs.get("chat").status, served.paid, speakers(acme)) == ("success", [1, 2], ["user", "assistant"])
        # Only the request that was under way is made again.
        assert [sum(role == "tool" for role, *_ in each) for each in served.script.requests] == [0, 1, 2, 2, 3, 4]
        assert "Never promise a date" in added(served.script.requests)[3]


@each_of(MAIN)
def test_a_denial_is_told_to_the_model_and_each_subject_has_its_own_replies(build, desk, acme, tmp_path):
    served, globex = Desk(desk, build, tmp_path), desk.subject("globex")
    for scope in (acme, globex):
        scope.runs.create("chat", input=[refund_of(101)])
    served.worker.run(until_idle=True)
    acme.effects.deny("refund:101", version=acme.effects.get("refund:101").version, reason="It is fraud")
    approve(globex, "refund:101")
    served.worker.run(until_idle=True)

    assert "It is fraud" in acme.runs.get("chat").result
    assert globex.runs.get("chat").result == "Done: ['refunded 101']"
    assert (len(served.script.requests), served.paid) == (4, [101])


@each_of(MAIN)
def test_a_task_of_several_turns_repeats_none_after_a_sleep(build, desk, acme, tmp_path):
    worker, script = decklog.Worker(desk), Script(tmp_path)
    ask = build(worker, [], script)

    @worker.task("chat", max_attempts=1)
    def chat(run):
        (tmp_path / "messages-acme-chat").unlink(missing_ok=True)  # The task keeps pydantic-ai's messages itself.
        answers = [ask("Yes", "acme-chat"), ask("Yes", "acme-chat")]
        run.sleep("a while", DAY)
        return [*answers, ask("Goodbye", "acme-chat")]

    acme.runs.create("chat")
    testing.work_for(worker, 2 * DAY)

    assert acme.runs.get("chat").result == ["Done: []"] * 3
    assert len(added(script.requests)) == 3
    assert speakers(acme) == ["user", "assistant"] * 3


def test_saved_replies_are_exported_erased_and_pruned(store, tmp_path):
    acme, served = store.agent("desk").subject("acme"), Desk(store.agent("desk"), pydantic_ai, tmp_path)

    def kept(record):
        rows = map(json.loads, exported(store).splitlines())
        return "".join(json.dumps(row) for row in rows if row.get("record") == record)

    def chat(key):
        acme.runs.create(key, input=[("recall", {"query": "gate code"}), LOOK_UP])
        served.worker.run(until_idle=True)

    acme.memory.remember("The gate code is Zanzibar 4821", key="gate")
    chat("chat:1")
    assert all("Zanzibar" in kept(record) for record in ("reply", "briefing"))
    acme.memory.erase(key="gate")
    assert "Zanzibar" not in kept("reply") + kept("briefing")
    assert "van" in kept("reply")

    acme.history.erase("acme-chat", acme.history.read("acme-chat")[0].id)
    assert kept("reply") == ""
    chat("chat:2")
    assert kept("reply")
    prune(acme, runs=0)
    assert (kept("reply"), bool(kept("briefing"))) == ("", True)
    chat("chat:3")
    prune(acme, history=0)
    assert kept("reply") + kept("briefing") == ""
    chat("chat:4")
    acme.erase()
    assert kept("reply") + kept("briefing") == ""


@each_of(MAIN)
def test_an_operation_under_way_is_polled_without_the_model(build, desk, acme, tmp_path):
    worker, script = decklog.Worker(desk), Script(tmp_path)
    answers = iter([decklog.Pending("job-7"), decklog.Happened("deployed")])

    @once(worker, "deploy:{build}", recover=decklog.Probe(lambda **_: next(answers), settle=0))
    def deploy(build: str) -> str:
        """Deploy a build."""
        return decklog.Pending("job-7")

    ask = build(worker, [deploy], script)
    worker.task("chat")(lambda run: ask(json.dumps([("deploy", {"build": "a1"})]), "acme-chat"))
    acme.runs.create("chat")
    testing.work_for(worker, 60)

    run = acme.runs.get("chat")
    assert (run.result, run.attempts, len(added(script.requests))) == ("Done: ['deployed']", 3, 2)


def test_a_recalled_memory_that_is_too_short_to_look_for_is_erased_by_its_id(desk, acme, tmp_path):
    served = Desk(desk, pydantic_ai, tmp_path)
    acme.memory.remember("No", key="wants a call back")
    acme.runs.create("chat", input=[("recall", {"query": "call back"}), refund_of(101)])
    served.worker.run(until_idle=True)
    acme.memory.erase(key="wants a call back")
    approve(acme, "refund:101")
    served.worker.run(until_idle=True)

    assert ["wants a call back" in str(request) for request in served.script.requests[1:]] == [True, False, False]
    assert served.paid == [101]


def test_a_tool_that_swallows_a_wait_is_called_again(desk, acme, tmp_path):
    worker, script = decklog.Worker(desk), Script(tmp_path)
    pay = once(worker, "refund:{order}", approval=True)(lambda order: "refunded")

    def refund(order: int) -> str:
        """Pay an order back."""
        try:
            return acme.effect(f"ask:{order}", str, approval=True) or pay(order)
        except decklog.ApprovalPending:
            return "not yet"

    ask = pydantic_ai(worker, [refund], script)
    worker.task("chat")(lambda run: ask(json.dumps([refund_of(1)]), f"chat-{run.attempt}"))
    acme.runs.create("chat")
    for key in ("ask:1", "refund:1"):
        worker.run(until_idle=True)
        approve(acme, key)
    worker.run(until_idle=True)

    assert acme.runs.get("chat").result == "Done: ['refunded']"


def test_what_a_step_added_to_a_session_stays(desk, acme):
    from decklog.integrations.openai_agents import Session

    worker = decklog.Worker(desk)
    session = Session(worker, "chat")

    def say(text):
        asyncio.run(session.add_items([{"role": "user", "content": text}]))

    @worker.task("chat")
    def chat(run):
        run.step("greet", say, args={"text": "Hello"})
        say("Wait")
        run.sleep("a while", DAY)
        return [item["content"] for item in asyncio.run(session.get_items())]

    acme.runs.create("chat")
    testing.work_for(worker, 2 * DAY)

    assert acme.runs.get("chat").result == ["Hello", "Wait"]


def test_a_structured_response_comes_back_with_its_type(desk, acme, tmp_path):
    import pydantic
    from langchain.agents import create_agent

    from decklog.integrations.langchain import Decklog

    class Verdict(pydantic.BaseModel):
        cents: int

    worker, script, verdicts = decklog.Worker(desk), Script(tmp_path), []
    agent = create_agent(chat_model(script), response_format=Verdict, middleware=[Decklog(worker)])

    @worker.task("chat")
    def chat(run):
        verdicts.append(agent.invoke({"messages": json.dumps([("Verdict", {"cents": 5})])})["structured_response"])
        run.sleep("a while", DAY)

    acme.runs.create("chat")
    testing.work_for(worker, 2 * DAY)

    assert (verdicts, len(script.requests)) == ([Verdict(cents=5)] * 2, 1)


def test_outside_a_worker_an_approval_interrupts_create_agent_and_the_same_call_resumes_it(acme, tmp_path):
    @once(acme, "refund:{order}", approval=True)
    def refund(order: int) -> str:
        """Pay an order back."""
        return "refunded"

    ask, prompt = langchain(acme, [refund], script := Script(tmp_path)), json.dumps([refund_of(1)])
    with acme.run("chat"):
        ask(prompt, "acme-chat")
    assert waits(acme) == ("waiting", ["approval"])
    approve(acme, "refund:1")
    with acme.run("chat"):
        assert ask(prompt, "acme-chat") == "Done: ['refunded']"

    assert (len(added(script.requests)), speakers(acme)) == (2, ["user", "assistant"])
