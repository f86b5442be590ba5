"""Tools and agents that are defined once, with a worker in place of a scope, and serve all of its subjects."""

import asyncio
import functools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import reusable_agents

import decklog
from decklog import aio, testing
from decklog.integrations import call_tool, memory_tools, once, read_only

SUBJECTS = ["acme", "globex", "initech"]
HOUR, DAY = 3600, 86_400


class AccountClosed(Exception):
    pass


@pytest.fixture
def desk(sqlite_url, clock, _opened_at_once):
    with decklog.open(sqlite_url, embedder=None, clock=clock) as store:
        yield store.agent("desk")


@pytest.fixture
def acme(desk):
    return desk.subject("acme")


@pytest.fixture
def worker(desk):
    return decklog.Worker(desk)


@pytest.fixture
def paid():
    return []


class Style:
    """One framework, with either sync tools and a sync task, or async ones."""

    def __init__(self, worker, build, is_async):
        self.worker, self.build, self.is_async = worker, build, is_async
        self.heard = {}
        """What the model was last told, for each subject and run."""
        self.runs = {}
        """The latest attempt at each run."""

    def tool(self, fn):
        @functools.wraps(fn)
        async def on_a_thread(*args, **kwargs):
            return await asyncio.to_thread(fn, *args, **kwargs)

        return on_a_thread if self.is_async else fn

    def serve(self, *tools):
        """The task `chat` has the model make the calls that are the run's input, and swallows every refusal."""
        agent = self.build(self.worker, list(tools))

        def chat(run):
            self.runs[run.key] = run
            self.heard[run.scope.subject_name, run.key] = json.loads(agent.ask(json.dumps(run.input)))

        async def chat_async(run):
            self.runs[run.key] = run
            self.heard[run.scope.subject_name, run.key] = json.loads(await agent.ask_async(json.dumps(run.input)))

        self.worker.task("chat", max_attempts=1)(chat_async if self.is_async else chat)

    def chat(self, scope, key, *calls):
        scope.runs.create(key, input=calls)
        self.worker.run(until_idle=True)
        return self.results(scope, key)

    def chat_until_it_waits(self, scope, calls, told):
        """A plain loop tells the model, as does LangGraph without interrupts. The others end the attempt at once."""
        scope.runs.create("chat:1", input=calls)
        self.worker.run(until_idle=True)
        if self.build in (reusable_agents.any_sdk, reusable_agents.langgraph):
            assert codes(self.results(scope, "chat:1")) == told
        else:
            assert self.heard == {}

    def results(self, scope, key):
        assert (scope.subject_name, key) in self.heard, scope.runs.get(key).error
        return self.heard[scope.subject_name, key]["results"]


@pytest.fixture(params=reusable_agents.BUILDERS, ids=lambda build: build.__name__)
def build(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def style(request, worker, build):
    return Style(worker, build, request.param)


def refund_function(paid):
    def refund(order: int, cents: int = 100) -> str:
        """Pay an order back."""
        paid.append((order, cents))
        return "refunded"

    return refund


def refund_of(order, cents=100):
    return "refund", {"order": order, "cents": cents}


def codes(results):
    return [result[1 : result.index("]")] if result.startswith("[") else result for result in results]


def waits(scope, key):
    run = scope.runs.get(key)
    return run.status, [wait.kind for wait in run.waits]


def in_a_task(worker, scope, fn):
    worker.task("job", max_attempts=1)(fn)
    scope.runs.create("job")
    worker.run(until_idle=True)
    return scope.runs.get("job")


def test_one_agent_serves_several_subjects_at_once_and_nothing_crosses(style, desk, worker, paid):
    together = threading.Barrier(len(SUBJECTS), timeout=60)

    @read_only(worker)
    @style.tool
    def look_up(order: int) -> str:
        """Say where an order is."""
        together.wait()
        return "shipped"

    @once(worker, "refund:{order}")
    @style.tool
    def refund(order: int, customer: str) -> str:
        """Pay an order back."""
        together.wait()
        paid.append(customer)
        return f"refunded {customer}"

    style.serve(look_up, refund)
    for name in SUBJECTS:
        desk.subject(name).memory.remember(f"Address them as {name}", kind="rule")
        calls = [
            ("remember", {"text": f"The pallets go to {name}"}),
            ("look_up", {"order": 7}),
            ("refund", {"order": 7, "customer": name}),
            ("recall", {"query": "pallets"}),
        ]
        desk.subject(name).runs.create("chat:1", input=calls)
    worker.run(until_idle=True)

    assert sorted(paid) == SUBJECTS
    for name in SUBJECTS:
        subject = desk.subject(name)
        assert style.results(subject, "chat:1")[2] == f"refunded {name}"
        assert f"The pallets go to {name}" in style.results(subject, "chat:1")[3]
        assert f"Address them as {name}" in style.heard[name, "chat:1"]["instructions"]
        assert (subject.effects.get("refund:7").run, subject.runs.get("chat:1").status) == ("chat:1", "success")
        history = [hit.text for hit in subject.history.search("pallets")]
        assert bool(history) == (style.build is not reusable_agents.any_sdk)
        everything = json.dumps([style.heard[name, "chat:1"], history])
        assert [other for other in SUBJECTS if other in everything] == [name]
    assert (list(desk.effects.all()), list(desk.memory.recall("pallets"))) == ([], [])


def test_one_session_keeps_a_conversation_for_each_subject(desk, worker):
    from decklog.integrations.openai_agents import Session

    session = Session(worker, "chat")

    @worker.task("chat")
    async def chat(run):
        await session.add_items([{"role": "user", "content": f"{run.scope.subject_name} {each}"} for each in "ab"])
        await session.pop_item()
        if run.scope.subject_name == "initech":
            await session.clear_session()

    for name in SUBJECTS:
        desk.subject(name).runs.create("chat")
    worker.run(until_idle=True)

    kept = [asyncio.run(Session(desk.subject(name), "chat").get_items()) for name in SUBJECTS]
    assert [[item["content"] for item in items] for items in kept] == [["acme a"], ["globex a"], []]


def test_the_tools_of_an_async_worker_act_in_its_runs(sqlite_url, paid):
    async def main():
        async with await aio.open(sqlite_url, embedder=None) as store:
            worker = aio.Worker(desk := store.agent("desk"))

            @once(worker, "refund:{order}")
            async def refund(order: int) -> None:
                paid.append(order)

            @worker.task("chat")
            async def chat(run):
                await asyncio.gather(refund(1), refund(2))

            for name in SUBJECTS:
                await desk.subject(name).runs.create("chat")
            await worker.run(until_idle=True)
            return [(await desk.subject(name).effects.get("refund:2")).run for name in SUBJECTS]

    assert asyncio.run(main()) == ["chat"] * 3
    assert sorted(paid) == [1, 1, 1, 2, 2, 2]


def test_a_tool_of_another_scope_is_refused(style, desk, acme, paid):
    globex = desk.subject("globex")

    @read_only(globex)
    @style.tool
    def look_up(order: int) -> str:
        """Say where an order is."""
        return "globex's order is shipped"

    style.serve(once(globex, "refund:{order}")(style.tool(refund_function(paid))), look_up)

    assert codes(style.chat(acme, "chat:1", refund_of(7), ("look_up", {"order": 7}))) == ["refused", "refused"]
    assert (paid, globex.effects.get("refund:7"), acme.effects.get("refund:7")) == ([], None, None)
    assert style.chat(globex, "chat:1", refund_of(7)) == ["refunded"]


@pytest.mark.parametrize("owner", ["the agent", "a sibling", "another agent's worker", "another store's worker"])
def test_no_kind_of_tool_reaches_out_of_the_runs_scope(owner, sqlite_url, desk, acme, worker, paid):
    with testing.store() as other_store, decklog.open(sqlite_url, embedder=None) as same_store:
        other = {
            "the agent": desk,
            "a sibling": desk.subject("globex"),
            "another agent's worker": decklog.Worker(same_store.agent("sales")),
            "another store's worker": decklog.Worker(other_store.agent("desk")),
        }[owner]
        tools = {tool.name: tool for tool in memory_tools(other)}
        calls = [
            (once(other, "refund:{order}")(refund_function(paid)), {"order": 7}),
            (read_only(other)(refund_function(paid)), {"order": 7}),
            (tools["remember"], {"text": "The pallets go to Leith"}),
            (tools["recall"], {"query": "pallets"}),
        ]
        run = in_a_task(worker, acme, lambda run: [call_tool(*call).error for call in calls])

    assert (run.result, paid) == (["refused"] * 4, [])


def test_a_workers_tool_is_refused_where_there_is_no_run(acme, worker, paid):
    refund = once(worker, "refund:{order}")(refund_function(paid))

    def on_a_bare_thread(run):
        with ThreadPoolExecutor() as pool:
            return pool.submit(call_tool, refund, {"order": 7}).result().error

    assert call_tool(refund, {"order": 7}).error == "refused"
    assert (in_a_task(worker, acme, on_a_bare_thread).result, paid) == ("refused", [])


def test_a_swallowed_request_for_approval_parks_the_run_until_it_is_decided(style, acme, worker, paid):
    options = {"approval": lambda arguments: arguments["cents"] > 500}
    style.serve(once(worker, "refund:{order}", **options)(style.tool(refund_function(paid))))

    style.chat_until_it_waits(acme, [refund_of(1, 500), refund_of(2, 501)], ["refunded", "approval_pending"])
    testing.work_for(worker, DAY)
    assert (waits(acme, "chat:1"), acme.runs.get("chat:1").attempts) == (("waiting", ["approval"]), 1)

    acme.effects.approve("refund:2", version=acme.effects.get("refund:2").version)
    worker.run(until_idle=True)
    assert (acme.runs.get("chat:1").status, paid) == ("success", [(1, 500), (2, 501)])


def test_a_swallowed_limit_parks_the_run_until_there_is_room(style, desk, acme, worker, paid):
    desk.limits.set("refunds", 1000, per=DAY)
    options = {"spends": lambda arguments: {"refunds": arguments["cents"]}}
    style.serve(once(worker, "refund:{order}", **options)(style.tool(refund_function(paid))))

    style.chat_until_it_waits(acme, [refund_of(1, 700), refund_of(2, 600)], ["refunded", "over_limit"])
    testing.work_for(worker, DAY - HOUR)
    assert (waits(acme, "chat:1"), desk.limits.get("refunds").left) == (("waiting", ["limit"]), 300)

    testing.work_for(worker, 2 * HOUR)
    assert (acme.runs.get("chat:1").status, paid) == ("success", [(1, 700), (2, 600)])


@pytest.mark.parametrize("kind", ["sleep", "signal"])
def test_a_swallowed_wait_parks_the_run_and_nothing_is_sent_after_it(style, kind, acme, worker, paid):
    def hold() -> str:
        """Wait until the goods are back."""
        run = style.runs["chat:1"]
        run.sleep("return", DAY) if kind == "sleep" else run.wait_for("return")
        return "back"

    @functools.wraps(hold)
    async def hold_async() -> str:
        run = style.runs["chat:1"]
        await (run.sleep("return", DAY) if kind == "sleep" else run.wait_for("return"))
        return "back"

    style.serve(
        hold_async if style.is_async else hold, once(worker, "refund:{order}")(style.tool(refund_function(paid)))
    )

    style.chat_until_it_waits(acme, [("hold", {}), refund_of(1)], ["waiting", "waiting"])
    assert (waits(acme, "chat:1"), paid) == (("waiting", [kind]), [])

    acme.runs.signal("chat:1", "return")
    testing.work_for(worker, DAY)
    assert (acme.runs.get("chat:1").status, paid) == ("success", [(1, 100)])


def test_a_final_error_is_told_to_the_model_once_and_fails_no_run(style, acme, worker, paid):
    @once(worker, "refund:{order}", final_errors=[AccountClosed])
    @style.tool
    def refund(order: int, cents: int) -> str:
        """Pay an order back."""
        paid.append(order)
        raise AccountClosed("The account was closed in May.")

    style.serve(refund)
    results = style.chat(acme, "chat:1", refund_of(1), refund_of(1))

    assert codes(results) == ["rejected", "rejected"]
    assert all("closed in May" in result for result in results)
    assert (acme.runs.get("chat:1").status, acme.effects.get("refund:1").status, paid) == ("success", "rejected", [1])


def test_an_undo_is_named_by_a_template_and_nothing_follows_what_was_undone(style, acme, worker, paid):
    def action(name, **options):
        def act(order: int) -> str:
            """Act on an order."""
            paid.append((name, order))
            return "ok"

        act.__name__ = name
        return once(worker, f"{name}:{{order}}", **options)(style.tool(act))

    style.serve(action("charge"), action("void", undoes="charge:{order}"), action("ship", after=["charge:{order}"]))
    steps = [("charge", 1), ("charge", 2), ("void", 1), ("ship", 1), ("ship", 2), ("void", 3)]
    results = style.chat(acme, "chat:1", *((name, {"order": order}) for name, order in steps))

    assert codes(results) == ["ok", "ok", "ok", "refused", "ok", "not_found"]
    assert paid == [("charge", 1), ("charge", 2), ("void", 1), ("ship", 2)]
    assert acme.effects.get("charge:1").undone_by == "void:1"


def _raises(arguments):
    return arguments["amount"]


@pytest.mark.parametrize(
    ("option", "function", "error"),
    [
        *(("approval", lambda _, answer=answer: answer, "InvalidInput") for answer in (None, 0, 1, "no", [])),
        *(
            ("spends", lambda _, answer=answer: answer, "InvalidInput")
            for answer in (None, 5, False, {"refunds": -1}, {"refunds": 1.5}, {"refunds": "5"}, {"refunds": None})
        ),
        ("approval", _raises, "KeyError"),
        ("spends", _raises, "KeyError"),
    ],
)
def test_a_function_that_gives_no_usable_answer_sends_nothing(option, function, error, desk, acme, worker, paid):
    desk.limits.set("refunds", 1000, per=DAY)
    refund = once(worker, "refund:{order}", **{option: function})(refund_function(paid))

    run = in_a_task(worker, acme, lambda run: refund(7))

    assert (run.status, run.error.partition(":")[0]) == ("failed", error)
    assert (paid, acme.effects.get("refund:7"), desk.limits.get("refunds").left) == ([], None, 1000)


def test_a_function_gets_every_argument_by_name_and_cannot_replace_one(acme, worker, paid):
    seen = []

    def decide(arguments):
        seen.append(dict(arguments))
        arguments["cents"] = 1
        return False

    refund = once(worker, "refund:{order}", approval=decide)(refund_function(paid))
    in_a_task(worker, acme, lambda run: refund(7))

    assert (seen, paid) == ([{"order": 7, "cents": 100}], [(7, 100)])


@pytest.mark.parametrize("is_denied", [False, True])
def test_rewording_a_call_does_not_get_it_past_its_approval(is_denied, acme, worker, paid):
    @once(worker, "refund:{order}", may_vary=["note"], approval=lambda arguments: "fraud" in arguments["note"])
    def refund(order: int, note: str) -> None:
        paid.append(order)

    def ask_twice(run):
        call_tool(refund, {"order": 7, "note": "It may be fraud"})
        if is_denied:
            acme.effects.deny("refund:7", version=acme.effects.get("refund:7").version, reason="It is")
        errors.append(call_tool(refund, {"order": 7, "note": "All is well"}).error)

    errors = []
    in_a_task(worker, acme, ask_twice)

    assert (errors[0], paid) == ("denied" if is_denied else "approval_pending", [])


def test_a_graph_that_an_approval_interrupts_is_resumed_from_its_checkpoint(acme, worker, paid):
    from langgraph.checkpoint.memory import InMemorySaver

    refund = once(worker, "refund:{order}", approval=True)(refund_function(paid))
    graph = reusable_agents.langgraph_of(worker, [refund]).compile(checkpointer=InMemorySaver())

    def chat(run):
        thread = {"configurable": {"thread_id": f"{run.scope.subject_name}/{run.key}"}}
        given = None if graph.get_state(thread).values else {"messages": [("user", json.dumps([refund_of(7)]))]}
        return graph.invoke(given, thread)["messages"][-1].content

    in_a_task(worker, acme, chat)
    assert (waits(acme, "job"), paid) == (("waiting", ["approval"]), [])

    acme.effects.approve("refund:7", version=acme.effects.get("refund:7").version)
    worker.run(until_idle=True)
    assert (json.loads(acme.runs.get("job").result)["results"], paid) == (["refunded"], [(7, 100)])
