"""Names and values come back as they went in, alike on both databases, or are refused with nothing stored."""

import json
import os
from datetime import datetime
from functools import reduce

import pytest
from hypothesis import example, given, strategies as st

import decklog
from support.stores import write, written

AWKWARD = [
    "'",
    "''",
    '"',
    "\\",
    "\\'",
    "\\u0000",
    "?",
    "%",
    "%s",
    "%(a)s",
    "$1",
    "$$",
    ";",
    "--",
    "/*",
    "_",
    "\n",
    "😀",
]

texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), max_size=8).map("".join)
names = texts.filter(lambda text: text.strip() and "\0" not in text)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=10,
)


@given(value=json_values)
@example(value=[1, 1.0, True, -0.0, 1e308, 5e-324, 10**40, "\0", {"b": 1, "a": 2}, *AWKWARD])
def test_a_json_value_comes_back_exactly(store, value):
    key = os.urandom(8).hex()

    first, replay = write(store, key, value), write(store, key, value)

    # As JSON text, since == cannot tell 1 from 1.0 or True.
    stored = store.agent("writer").effects.get(key)
    assert {json.dumps(each) for each in (first, replay, stored.result, stored.args["value"])} == {json.dumps(value)}


@given(name=names)
@example(name="".join(AWKWARD))
@example(name="é" * 256)
def test_a_name_comes_back_exactly(store, name):
    agent = store.agent(os.urandom(8).hex())
    scope = agent.subject(name)

    scope.effect(name, dict)

    assert list(agent.subjects()) == [name]
    assert [effect.key for effect in scope.effects.all(prefix=name)] == [name]


def test_a_prefix_has_no_special_characters(store):
    for key in ["a%", "a%b", "a_", "ab", "A%", "a\\", "a%\U0010ffff"]:
        write(store, key)

    def keys_with_prefix(prefix):
        return [effect.key for effect in store.agent("writer").effects.all(prefix=prefix)]

    assert keys_with_prefix("a%") == ["a%", "a%b", "a%\U0010ffff"]
    assert keys_with_prefix("a_") == ["a_"]
    assert keys_with_prefix("a\\") == ["a\\"]


def test_quoting_does_not_depend_on_the_servers_string_setting(postgres_url):
    with decklog.open(f"{postgres_url}%20-cstandard_conforming_strings%3Doff") as store:
        write(store, "".join(AWKWARD))

        assert written(store) == ["".join(AWKWARD)]


@pytest.mark.parametrize(
    ("name", "cause"),
    [(None, "string"), ("", "blank"), (" \t", "blank"), ("a\0", "NUL"), ("\ud800", "surrogate"), ("é" * 257, "512")],
    ids=["none", "empty", "spaces", "nul", "surrogate", "long"],
)
def test_a_bad_name_is_refused(store, name, cause):
    for use in (store.agent, store.agent("writer").subject, lambda key: write(store, key)):
        with pytest.raises(decklog.InvalidInput, match=cause):
            use(name)

    assert list(store.agent("writer").events()) == []


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        pytest.param({1, 2}, "JSON", id="set"),
        pytest.param(b"bytes", "JSON", id="bytes"),
        pytest.param(datetime(2026, 3, 1), "JSON", id="datetime"),
        pytest.param(float("nan"), "JSON", id="nan"),
        pytest.param("\ud800", "surrogate", id="surrogate"),
        pytest.param("x" * 2**22, "too large", id="large"),
        pytest.param(reduce(lambda inner, _: [inner], range(200), []), "nested", id="deep"),
    ],
)
def test_a_bad_value_is_refused_before_anything_is_called(store, value, cause):
    scope, calls = store.agent("writer"), []

    with pytest.raises(decklog.InvalidInput, match=cause):
        scope.effect("a", lambda value: calls.append(value), args={"value": value})

    assert (calls, scope.effects.get("a"), list(scope.events())) == ([], None, [])
