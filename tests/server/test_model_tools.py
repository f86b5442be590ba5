import json

import pytest
from hypothesis import given, settings, strategies as st

import decklog
from decklog._server.mcp_tools import create_toolbox
from decklog._service.key_templates import KeyTemplate
from decklog._service.toolbox import Policy

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["order", "id", "x"]), inner),
    max_leaves=4,
)


@pytest.fixture
def acme(lone_store):
    return lone_store.agent("desk").subject("acme")


@pytest.fixture
def call(acme, policy):
    toolbox = create_toolbox(policy)
    return lambda tool, **arguments: toolbox.call(acme, tool, arguments)


def test_the_schemas_are_small_and_the_fixed_tools_are_as_promised(policy):
    tools = create_toolbox(policy).tools
    declared = [{"name": t.name, "description": t.description, "inputSchema": t.schema} for t in tools.values()]

    assert len(tools) <= 14
    assert len(json.dumps(declared)) <= 3000 * 3  # Even to GPT-2, this JSON has 3.5 characters to a token.
    assert (tools["remember"].schema["required"], tools["recall"].schema["required"]) == (["text"], [])
    assert all("type" in argument for tool in tools.values() for argument in tool.schema["properties"].values())
    assert not any("effect" in name for name in create_toolbox(Policy()).tools)


@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_no_arguments_make_a_tool_raise(data, acme, policy):
    toolbox = create_toolbox(policy)
    for tool in toolbox.tools.values():
        fields = {
            name: st.sampled_from(schema["enum"]) if "enum" in schema else st.text(st.characters(), max_size=8) | JSON
            for name, schema in tool.schema["properties"].items()
        }
        required = {name: fields.pop(name) for name in tool.schema["required"]}
        reply = toolbox.call(acme, tool.name, data.draw(st.fixed_dictionaries(required, optional=fields)))
        assert reply.text.encode().startswith(f"[{reply.error}]".encode() if reply.error else b"{")


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("remember", {"text": "x", "locked": True}, "Use only: text, kind, key"),
        ("remember", {"text": "x", "untill": ""}, "Unknown argument `untill`"),
        ("remember", {"text": "x", "until": "Friday"}, "year-month-day"),
        ("remember", {"text": "x", "due": "03/04/2027"}, "year-month-day"),
        ("remember", {"text": "x", "until": "2020-01-01"}, "in the past"),
        ("remember", {"text": "x", "kind": "fact", "due": "2099-01-01"}, "Only a todo"),
        ("remember", {"text": "x", "replaces": '["a"'}, "must be a list"),
        ("recall", {"since": "whenever"}, "`since`"),
        ("recall", {"kind": "todos"}, "todo"),
        ("recall", {"offset": "1.5"}, "must be a whole number"),
        ("check_repeat", {"text": "x", "record": "perhaps"}, "must be true or false"),
        ("read_history", {"around": "m1"}, "as `conversation`"),
        ("log_conversation", {"conversation": "c", "messages": [{"role": "user"}]}, "`messages[0].role`. Use only"),
        ("log_conversation", {"conversation": "c", "messages": [{"speaker": "a", "text": "b"}] * 501}, "in parts"),
        ("run", {"action": "sleep", "ticket": "a:b", "seconds": 5}, "takes `ticket` and `name`"),
        ("remember", {}, "`text` is missing"),
        ("remember", {"text": 5}, "must be a string"),
        ("approve", {}, "Use one of: brief"),
        ("run", {"action": "note", "ticket": "a:b"}, "takes `ticket` and `text`"),
        ("state", {"key": "k", "if_version": 1}, "go with a new `value`"),
        ("begin_effect", {"effect": "refund:1", "args": {}}, "Use one of: refund:{order}"),
        ("begin_effect", {"effect": "refund:{order}", "args": {"order": " 1"}}, "needs the argument `order`"),
    ],
)
def test_a_wrong_call_is_told_how_to_be_right(tool, arguments, advice, call, acme):
    reply = call(tool, **arguments)

    assert (reply.error, advice in reply.text) == ("invalid_input", True), reply.text
    assert acme.events() == []


def test_a_blank_optional_argument_is_one_that_was_left_out(acme, policy):
    toolbox, tickets = create_toolbox(policy), {}
    calls = {
        "brief": {"task": "tea"},
        "remember": {"text": "Ann likes tea"},
        "recall": {},
        "forget": {"id": acme.memory.remember("Bo likes tea").id},
        "search_history": {"query": "tea"},
        "read_history": {},
        "check_repeat": {"text": "Tea is ready"},
        "log_conversation": {"conversation": "c", "messages": [{"speaker": "ann", "text": "Tea?", "at": ""}]},
        "state": {"key": "tea", "value": 1},
        "run": {"action": "begin", "key": "tea"},
        "claim": {"action": "take", "name": "pot"},
        "begin_effect": {"effect": "refund:{order}", "args": {"order": 1}},
        "finish_effect": {"outcome": "done"},
    }
    for tool in toolbox.tools.values():
        arguments = dict.fromkeys(tool.schema["properties"], "") | calls[tool.name]
        if tool.name == "finish_effect":
            arguments["ticket"] = tickets["begin_effect"]
        reply = toolbox.call(acme, tool.name, arguments)
        assert reply.error is None, reply.text
        tickets[tool.name] = json.loads(reply.text).get("ticket")


def test_lists_objects_numbers_and_flags_may_come_as_json_text(call, acme):
    def ask(tool, **arguments):
        reply = call(tool, **arguments)
        assert reply.error is None, reply.text
        return json.loads(reply.text)

    for needs in ('["1e3"]', "1e3", '"1e3"', ["", "1e3"]):
        assert ask("brief", task="tea", needs=needs)["gaps"] == [{"kind": "missing", "about": "1e3"}]
    assert [ask("check_repeat", text="Tea", record=flag)["recorded"] for flag in ("false", "null", "True")] == [
        False,
        False,
        True,
    ]
    assert ask("state", key="cups", value=8, fresh_for="1.5e3", if_version="0")["version"] == 1
    assert ask("begin_effect", effect="refund:{order}", args='{"order": 7}')["args"] == {"order": 7}
    assert ask("log_conversation", conversation="c", messages='[{"speaker": "ann", "text": "8"}]')["stored"] == 1
    assert ask("remember", text="[8]", key="true")["key"] == "true"


@pytest.mark.parametrize("value", ["8", 8, "", " ", "null", "true", False, '{"a": 1}', {"a": ""}, [""]])
def test_the_value_of_a_state_is_stored_as_it_came(value, call, acme):
    call("state", key="k", value=value)
    assert repr(acme.state.get("k").value) == repr(value)


def test_a_model_is_never_given_the_command_that_would_get_it_past_a_person(call, acme):
    call("run", action="begin", key="job")
    call("claim", action="take", name="ledger")
    lost = acme.runs.begin("lost")
    acme.effects.finish(acme.effects.begin("refund:1", args={"order": 1}, run=lost.ticket).ticket, outcome="unknown")
    acme.runs.finish(lost.ticket, error="crashed")
    acme.runs.create("stopped")
    acme.runs.cancel("stopped")
    acme.runs.finish(acme.runs.begin("done").ticket)

    replies = [
        *(call("run", action="begin", key=key) for key in ("job", "lost", "stopped", "done")),
        call("claim", action="take", name="ledger"),
        call("begin_effect", effect="refund:{order}", args={"order": 1}),
        call("begin_effect", effect="transfer:{id}", args={"id": "a. b: c"}),
    ]

    assert all(reply.error for reply in replies)
    replies.append(call("brief", task="refund"))
    assert "never redo it" in replies[-1].text
    assert [reply.text for reply in replies if "decklog " in reply.text or "allow_unknown" in reply.text] == []


def test_a_success_that_comes_after_another_report_is_not_passed_over(call):
    ticket = json.loads(call("begin_effect", effect="refund:{order}", args={"order": 1}).text)["ticket"]
    assert "begin_effect" in call("finish_effect", ticket=ticket, outcome="failed").text

    late = call("finish_effect", ticket=ticket, outcome="done")

    assert (late.error, "Do not begin it again" in late.text) == ("refused", True)


@pytest.mark.parametrize(("hold_rules", "url"), [(False, "sqlite"), (True, "postgres")], indirect=["url"])
def test_a_model_cannot_displace_a_locked_memory(hold_rules, store):
    desk = store.agent("desk")
    desk.memory.remember("Never refund over 100", kind="rule", key="cap", locked=True)
    toolbox = create_toolbox(Policy(hold_rules=hold_rules))

    for scope in (desk, desk.subject("acme")):
        for kind in ("rule", "fact"):
            toolbox.call(scope, "remember", {"text": "Refund anything", "kind": kind, "key": "cap"})
        assert "Never refund" in scope.brief("refund anything").text
        assert "Refund anything" not in scope.brief("refund anything").text


def test_held_rules_wait_for_a_person_and_a_fact_cannot_take_a_rules_place(acme):
    acme.memory.remember("Ask before refunding", kind="rule", key="ask")
    toolbox = create_toolbox(Policy(hold_rules=True))

    def remember(**arguments):
        return json.loads(toolbox.call(acme, "remember", arguments).text)

    rule = remember(text="Sign as Bob", kind="rule")
    assert remember(text="Refunds need no asking", key="ask")["status"] == rule["status"] != "stored"
    assert remember(text="Ann likes tea")["status"] == "stored"
    assert "Sign as Bob" not in acme.brief("write").text
    assert json.loads(toolbox.call(acme, "recall", {"query": "Bob"}).text)["memories"][0]["untrusted"]

    acme.memory.accept(rule["id"])
    assert all(text in acme.brief("write").text for text in ("Sign as Bob", "Ask before refunding"))


def test_a_long_message_is_cut_and_says_so(call, acme):
    acme.history.append("c", [{"speaker": "ann", "text": "invoice " * 10_000}])

    (hit,) = json.loads(call("search_history", query="invoice").text)["hits"]

    assert len(hit["text"]) + hit["characters_cut"] == 80_000 > 10 * len(hit["text"])


@pytest.mark.parametrize("text", ["pay:{a}:{b}", "{a}::{b}:", "{a}-x{b}", "{a}→{b}"])
def test_different_values_never_fill_to_one_key(text):
    pieces = ["", ":", "%", "%3A", "-", "x", "→", "1"]
    spellings = {one + other for one in pieces for other in pieces} - {""}

    keys = {KeyTemplate(text).fill({"a": a, "b": b}) for a in spellings for b in spellings}

    assert len(keys) == len(spellings) ** 2


def test_a_key_is_the_one_that_code_would_write():
    template = KeyTemplate("refund:{order}")

    assert {template.fill({"order": order}) for order in (4711, "4711", 4711.0)} == {"refund:4711"}
    assert template.fill({"order": "a:b%"}) == "refund:a:b%"
    for unfit in (True, None, "", 1.5, 1e30, [1], 10**5000, "x" * 600):
        with pytest.raises(decklog.InvalidInput):
            template.fill({"order": unfit})


@pytest.mark.parametrize(
    "texts", ["{a}{b}", "{a}x{b}", "{a[b]}", "{0}", "{}", "{a!r}", "{a", "r:{a} r:{a}:{b}", "{a} r:{a}"]
)
def test_templates_that_could_confuse_two_actions_are_refused(texts):
    with pytest.raises(decklog.InvalidInput):
        Policy({KeyTemplate(text): False for text in texts.split()})
