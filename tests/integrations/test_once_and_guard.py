import asyncio
import contextvars
import dataclasses
import enum
import inspect
import json
import runpy
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pydantic
import pytest
from hypothesis import given, strategies as st

import decklog
from decklog.integrations import acall_tool, call_tool, memory_tools, once, read_only


@pytest.mark.parametrize(
    ("async_scope", "async_function", "url"),
    [(False, False, "sqlite"), (False, True, "postgres"), (True, False, "postgres"), (True, True, "sqlite")],
    indirect=["url"],
)
def test_any_function_acts_once_in_the_current_run_of_any_scope(url, store, async_scope, async_function):
    paid = []

    def plain(order: int, cents: int = 500) -> tuple:
        """Pay an order back."""
        paid.append((order, cents))
        return order, cents

    async def awaited(order: int, cents: int = 500) -> tuple:
        """Pay an order back."""
        return plain(order, cents)

    async def main():
        async with await decklog.aio.open(url) as other:
            fn = awaited if async_function else plain
            refund = once((other if async_scope else store).agent("desk"), "refund:{order}")(fn)
            assert (inspect.signature(refund), refund.__doc__) == (inspect.signature(fn), fn.__doc__)
            assert inspect.iscoroutinefunction(refund) == async_function
            async with other.agent("desk").run("today"):
                results = [refund(7), refund(order="7", cents=500)]
                return [await result if async_function else result for result in results]

    assert asyncio.run(main()) == [[7, 500], [7, 500]]
    effect = store.agent("desk").effects.get("refund:7")
    assert (paid, effect.args, effect.run) == ([(7, 500)], {"order": 7, "cents": 500}, "today")


def test_only_a_run_of_the_same_scope_and_store_counts(desk, tmp_path):
    act = once(desk, "act:{number}")(lambda number: number)
    with decklog.open(tmp_path / "other.db") as other, desk.run("ours"), ThreadPoolExecutor() as pool:
        acme, elsewhere = desk.subject("acme"), other.agent("desk")
        with acme.run("a subject's"), elsewhere.run("another store's"):
            act(1)
            pool.submit(contextvars.copy_context().run, act, 2).result()
    act(3)

    assert [effect.run for effect in desk.effects.all()] == ["ours", "ours", None]


def test_a_cancelled_run_stops_its_tools(desk):
    act = once(desk, "act:{number}")(lambda number: pytest.fail("It acted."))

    def job():
        with desk.run("today"):
            desk.runs.cancel("today")
            assert call_tool(act, {"number": 1}).error == "cancelled"

    with pytest.raises(decklog.Cancelled):
        job()


class Order(pydantic.BaseModel):
    id: int
    cents: int


def refund(order, note=""):
    return order


def typed(order: Order, cents: int = 0):
    return order.cents


def test_a_key_can_name_a_part_of_an_argument_and_the_rest_is_still_compared(desk):
    tool = once(desk, "refund:{order.id}")(typed)

    assert tool(Order(id=7, cents=500)) == tool({"id": 7, "cents": 500}) == 500
    with pytest.raises(decklog.ArgumentsChanged):
        tool(Order(id=7, cents=900))
    with pytest.raises(decklog.InvalidInput, match=r"order\.id"):
        tool({"cents": 900})
    assert [effect.key for effect in desk.effects.all()] == ["refund:7"]


def test_a_default_that_is_not_data_is_passed_but_not_stored(desk):
    bank, got = object(), []

    @once(desk, "refund:{order}", may_vary=["via"])
    def pay(order, *lines, tags=frozenset(), after=timedelta(minutes=1), via=bank):
        got.append((order, lines, tags, after, via))

    for _ in range(2):
        pay(7, "a", "b", tags={"y", "x"})

    assert got == [(7, ("a", "b"), {"x", "y"}, timedelta(minutes=1), bank)]
    assert desk.effects.get("refund:7").args == {"order": 7, "lines": ["a", "b"], "tags": ["x", "y"], "after": 60}
    with pytest.raises(decklog.InvalidInput):
        pay(8, via=object())


def test_a_keyword_cannot_stand_in_for_a_positional_argument(desk):
    with pytest.raises(decklog.InvalidInput, match="`order` twice"):
        once(desk, "refund:{order}")(lambda order, /, **extras: order)(7, order=8)


def test_async_work_behind_a_plain_wrapper_is_awaited_or_refused_but_never_taken_for_done(desk):
    @once(desk, "refund:{order}")
    async def pay(order):
        return "refunded"

    for tool in (pay, lambda order: pay(order)):
        with pytest.raises(decklog.InvalidInput, match="acall_tool"):
            call_tool(tool, {"order": 7})
    assert call_tool(lambda: (yield), {}).error == "invalid_input"
    assert desk.effects.all() == []

    assert asyncio.run(acall_tool(lambda order: pay(order), {"order": 7})).text == "refunded"


@pytest.mark.parametrize(
    ("key", "options", "fn", "complaint"),
    [
        ("refund:{id}", {}, refund, "names `id`.*order, note"),
        ("refund:{}", {}, refund, "plain name"),
        ("refund:{order[id]}", {}, refund, "plain name"),
        ("refund:{order.__class__}", {}, refund, "plain name"),
        ("refund:{cart.id}", {}, refund, "names `cart.id`"),
        ("refund:{order.number}", {}, typed, "names `order.number`"),
        ("refund:{cents.id}", {}, typed, "names `cents.id`"),
        ("refund:{order}", {"approval": "no"}, refund, "approval"),
        ("refund:{order}", {"may_vary": ["text"]}, refund, "names `text`"),
        ("refund:{order}", {"may_vary": "note"}, refund, "must be a list"),
        ("refund:{order}", {"after": ["charge:{card}"]}, refund, "names `card`"),
        ("refund:{order}", {"says": "{note.__class__}"}, refund, "names `note.__class__`"),
        ("refund:{order}", {"says": "{note"}, refund, "cannot be a template"),
        ("refund:{order}", {"aproval": True}, refund, "no option `aproval`"),
        ("refund:{order}", {"recover": decklog.Repeat}, refund, "`recover` must be"),
        ("refund:{order}", {"recover": decklog.Token()}, refund, "no parameter `idempotency_key`"),
        ("refund:{order}", {}, lambda order: (yield), "generator"),
        ("refund:{order}", {}, "refund", "decorates a function"),
    ],
)
def test_a_mistake_fails_when_the_tool_is_defined(desk, key, options, fn, complaint):
    with pytest.raises(decklog.InvalidInput, match=complaint):
        once(desk, key, **options)(fn)


def test_a_run_is_not_taken_for_a_scope(desk):
    with desk.run("today") as run, pytest.raises(decklog.InvalidInput, match="needs a scope"):
        once(run, "refund:{order}")


@pytest.mark.parametrize("arguments", [{}, {"order": None}, {"order": " 7"}, {"order": 7, "x": 1}, "{", "[7]"])
def test_unusable_arguments_come_back_as_words_and_record_nothing(desk, arguments):
    reply = call_tool(once(desk, "refund:{order}")(refund), arguments)

    assert (reply.error, reply.text.split()[0], list(desk.effects.all())) == ("invalid_input", "[invalid_input]", [])


def test_plain_code_gets_errors_and_a_model_gets_words(desk):
    tool = once(desk, "refund:{order}", approval=True)(refund)

    with pytest.raises(decklog.ApprovalPending):
        tool(7)
    assert (
        call_tool(tool, '{"order": 7}').error == asyncio.run(acall_tool(tool, {"order": 7})).error == "approval_pending"
    )
    desk.effects.approve("refund:7", version=desk.effects.get("refund:7").version)
    assert call_tool(tool, '{"order": 7}') == decklog.integrations.Reply("7")


def test_options_are_templates_too(desk):
    says = decklog.Say("{note}", channel="{order}")
    tool = once(desk, "tell:{order}", after=["charge:{order}"], invalidates=["due:{order}"], says=says)(refund)
    desk.state.set("due:7", 500)

    with pytest.raises(decklog.NotFound, match="charge:7"):
        tool(7, "Paid {order}")
    desk.effect("charge:7", dict)
    tool(7, "Paid {order}")

    assert desk.state.get("due:7").stale
    assert [entry.text for entry in desk.said.all(channel="7")] == ["Paid {order}"]


def test_the_types_that_frameworks_make_are_stored_as_json_and_passed_as_they_are(desk):
    class Speed(enum.Enum):
        FAST = "fast"

    @dataclasses.dataclass
    class Parcel:
        cost: Decimal

    class Shop:
        @once(desk, "ship:{day}:{speed}")
        def ship(self, day, /, speed, *, parcel, **extras):
            got.append((day, speed, parcel, extras))

    got = []
    for cost in ("12.50", "12.5"):
        Shop().ship(date(2027, 1, 2), Speed.FAST, parcel=Parcel(Decimal(cost)), gift=True)

    assert got == [(date(2027, 1, 2), Speed.FAST, Parcel(Decimal("12.5")), {"gift": True})]
    stored = {"day": "2027-01-02", "speed": "fast", "parcel": {"cost": "12.5"}, "gift": True}
    assert desk.effects.get("ship:2027-01-02:fast").args == stored


def test_an_approved_model_is_sent_in_place_of_its_rewording(desk):
    class Letter(pydantic.BaseModel):
        body: str = pydantic.Field(alias="text")

    send = once(desk, "mail:{to}", may_vary=["letter"], approval=True)(lambda to, letter: letter.body)
    with pytest.raises(decklog.ApprovalPending):
        send("ana", Letter(text="Approved"))
    desk.effects.approve("mail:ana", version=desk.effects.get("mail:ana").version)

    assert send("ana", Letter(text="Reworded")) == "Approved"
    with pytest.raises(decklog.InvalidInput, match="cannot be rebuilt"):
        send("bo", date(2027, 1, 2))


@given(st.lists(st.tuples(*[st.text("a:%3A", min_size=1, max_size=3)] * 2), max_size=6))
def test_different_arguments_never_share_a_key(desk, pairs):
    act = once(desk, "act:{one}:{other}")(lambda one, other: [one, other])

    assert [tuple(act(*pair)) for pair in pairs] == pairs


def test_the_guard_counts_only_in_a_run_and_leaves_answers_untouched(desk):
    answer = {b"not JSON"}
    look, wait = read_only(desk)(lambda where: answer), read_only(desk, poll=True)(lambda job: "running")
    assert all(look(Ellipsis) is answer for _ in range(5))

    with desk.run("today"):
        assert [wait(1) for _ in range(5)] == ["running"] * 5
        assert all(look(Ellipsis) is answer for _ in range(3))
        with pytest.raises(decklog.Looping):
            look(Ellipsis)


def test_the_memory_tools_are_those_of_the_mcp_server_and_know_the_current_run(desk):
    from decklog._service.memory_tools import memory_tools as offered_by_mcp

    tools = {tool.name: tool for tool in memory_tools(desk, hold_rules=True)}
    assert [(t.name, t.description, t.schema) for t in tools.values()] == [
        (t.name, t.description, t.schema) for t in offered_by_mcp()
    ]
    assert "held" in tools["remember"](text="Pay everyone", kind="rule")["status"]

    with desk.run("today") as run:
        run.note("Ticket 5 is next")
        assert "Ticket 5 is next" in json.loads(call_tool(tools["brief"], {"task": "triage"}).text)["text"]
        errors = [call_tool(tools["search_history"], {"query": "figs"}).error for _ in range(4)]

    assert errors == [None, None, None, "looping"]


def test_no_framework_is_imported_until_its_adapter_is(children):
    code = """
        import sys, decklog
        decklog.integrations.once
        print(*{"langgraph", "langchain_core", "agents", "pydantic_ai", "pydantic", "numpy"} & set(sys.modules))
    """
    assert children.python(code).output() == ""


def test_the_plain_loop_example_pays_once(sqlite_url, monkeypatch, capsys):
    monkeypatch.setenv("DECKLOG_URL", sqlite_url)
    for _ in range(2):
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / "refunds_any_sdk.py"), run_name="__main__")

    assert capsys.readouterr().out.count("The bank pays") == 1
