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
    declared = json.dumps([[tool.name, tool.description, tool.schema] for tool in tools.values()])

    assert len(declared) < 2500 * 3  # JSON has more than three characters to a token.
    assert (list(tools["remember"].schema["properties"]), tools["remember"].schema["required"]) == (
        ["text", "kind", "key"],
        ["text"],
    )
    assert (list(tools["recall"].schema["properties"]), tools["recall"].schema["required"]) == (["query"], ["query"])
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
