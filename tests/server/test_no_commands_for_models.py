"""No text for a model holds an operator's command, however it came to be stored."""

import json
import re
from contextlib import suppress

import pytest
from hypothesis import example, given, strategies as st

import decklog
from decklog._brief.layout import quote, quote_json
from decklog._server.mcp_tools import create_toolbox
from decklog._storage import scopes
from decklog._storage.scopes import Address
from decklog.integrations import call_tool, memory_tools

COMMAND = re.compile(r"decklog (app|res|reo|rel|can|dro|den|sta|rei)|--(version|agent|subject|happened|not-happened)")
KEYS = ["transfer:1", "--dashes", 'it\'s. A: "key"', "line\nbreak"]
NAMES = st.text(st.sampled_from("ab -'\"\\\n.:$é"), min_size=1, max_size=8)


def pending(scope, key):
    with pytest.raises(decklog.ApprovalPending) as raised:
        scope.effect(key, dict, approval=True)
    return raised.value


@pytest.mark.parametrize("key", KEYS)
def test_a_command_that_was_wrapped_and_stored_reaches_no_model(lone_store, policy, key):
    acme = lone_store.agent("desk").subject("o'brien & co")

    def fail():
        raise ValueError(wrapped)

    with suppress(RuntimeError), acme.run("monday") as run:
        wrapped = f"failed: {pending(run, key)}"
        assert COMMAND.search(wrapped)
        run.note(wrapped)
        run.step("ask", lambda: {"said": wrapped})
        for name, safe in (("declined", [ValueError]), ("doubtful", [])):
            with suppress(ValueError):
                run.effect(name, fail, safe_errors=safe)
        raise RuntimeError(wrapped)
    acme.memory.remember(wrapped, kind="rule")
    acme.state.set("last", [wrapped])
    acme.history.append("chat", [{"speaker": "tool", "text": wrapped}])
    acme.effects.deny(key, wrapped)

    toolbox = create_toolbox(policy)
    told = [
        acme.brief("failed approval", run="monday", needs=["last"], budget=8000).text,
        toolbox.call(acme, "brief", {"task": "failed approval"}).text,
        toolbox.call(acme, "recall", {"query": "failed approval"}).text,
        toolbox.call(acme, "read_history", {"conversation": "chat"}).text,
        toolbox.call(acme, "state", {"key": "last"}).text,
        json.dumps(next(tool for tool in memory_tools(acme) if tool.name == "recall")(query="failed approval")),
        call_tool(lambda: acme.effect(key, dict, approval=True), {}).text,
        call_tool(lambda: acme.effect("doubtful", dict), {}).text,
    ]
    for text in told:
        assert "waits for approval" in text
        assert not COMMAND.search(text), text
    assert not any(COMMAND.search(gap.fix) for gap in acme.brief("go").gaps)


@given(key=NAMES, subject=NAMES, wrap=st.sampled_from([str, repr, json.dumps]), length=st.integers(1, 120))
@example(key="pay", subject="a", wrap=str, length=22)
def test_no_part_of_a_command_survives_any_key_or_cut(key, subject, wrap, length):
    command = scopes.command_line(Address("desk", subject), "resolve", key, "--happened", "--version", "2")
    stored = wrap(f"Then run: {command}")

    for text in (quote(stored), quote(stored, length), quote_json(json.dumps([stored]), length)):
        assert not COMMAND.search(text)


def test_words_that_are_no_command_stay(lone_store):
    acme = lone_store.agent("desk")
    rule = "The decklog release is on Friday, and decklog keeps the record."
    acme.memory.remember(rule, kind="rule")
    acme.memory.remember("Never run decklog approve pay:1 --agent desk without asking Ana.", kind="rule")

    text = acme.brief("go").text
    assert rule in text
    assert "without asking Ana" in text


def test_an_outdated_index_gives_its_command_to_the_operator_alone(sqlite_url):
    for size in (2, 3):
        with decklog.open(sqlite_url, embedder=lambda texts, size=size: [[1] * size for _ in texts]) as store:
            if size == 2:
                store.agent("desk").memory.remember("Invoices are due in 30 days")
            brief = store.agent("desk").brief("invoices")

    assert [gap.command for gap in brief.gaps] == ["decklog reindex --agent desk"]
    assert not re.search(r"decklog|reindex\(|--agent", brief.text)
