"""Noise for each parser that is written by hand. `--hypothesis-profile=thorough` gives it far more."""

import json

import pytest
from hypothesis import given, strategies as st
from import_samples import chat, line, lines, zipped

import decklog
from decklog._service.key_templates import KeyTemplate

DOCUMENT = json.dumps([chat("c", "Hi 😀", "Hello")], indent=1)
FILES = {
    "document": DOCUMENT.encode(),
    "utf-16": DOCUMENT.encode("utf-16"),
    "log": lines(line("u", None, "user", "Hi"), line("a", "u", "assistant", "Hello")).encode(),
    "zip": zipped({"conversations.json": DOCUMENT}),
    "zip in a zip": zipped({"inner.zip": zipped({"conversations.json": DOCUMENT})}),
}
SPLINTERS = st.binary(max_size=2) | st.sampled_from([b'"', b"\\", b"\\ud83d", b"\n", b"[" * 600, b"9" * 5000])
DATE_WORDS = "last this in on of since may Sept. feb 29 31st 00 0000 0001 9999 2024-13 9999-12-31 week 999 days ago ٣ ,"


@pytest.mark.parametrize("form", FILES)
@given(data=st.data())
def test_a_file_with_any_bytes_changed_is_imported_or_refused_in_words(bring, form, data):
    whole = FILES[form]
    start = data.draw(st.integers(0, len(whole)))

    ended = bring.run(whole[:start] + data.draw(SPLINTERS) + whole[start + data.draw(st.integers(0, 2)) :])

    assert ended.stdout.startswith("Added") or (ended.exit_code == 1 and ended.stderr.startswith("decklog: "))


def test_words_that_nearly_make_a_date_never_hide_a_match(sqlite_url):
    with decklog.open(sqlite_url) as store:
        history = store.agent("support").history
        history.append("chat", [{"speaker": "May", "text": "A walrus", "at": "2024-02-29"}])

        @given(st.lists(st.sampled_from(DATE_WORDS.split()), max_size=6))
        def check(words):
            assert [hit.text for hit in history.search(" ".join([*words, "walrus"]), abstain=False)] == ["A walrus"]

        check()


@given(st.lists(st.sampled_from(["{", "}", "{a}", "{b}", "{a!r}", "{a.b}", "{}", ":", "%", "é", "x"]), max_size=5))
def test_any_key_template_is_refused_or_keeps_different_values_apart(parts):
    try:
        template = KeyTemplate("".join(["key:{a}", *parts]))
    except decklog.InvalidInput:
        return
    spellings = ["x", ":", "%3A", "x:", "é", "%"]

    assert len({template.fill({"a": a, "b": "x", "x": "x", "é": "x"}) for a in spellings}) == len(spellings)
