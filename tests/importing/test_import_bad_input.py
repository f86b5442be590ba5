"""Everyday variants give the same result. What is damaged is refused with its place, and stores nothing."""

import json
import os
import zipfile
from datetime import UTC, datetime

import pytest
from hypothesis import given, strategies as st
from import_samples import chat, line, lines

from decklog._importing.sources import streams

LOG = lines(line("u", None, "user", "Grüße"), line("a", "u", "assistant", "Hi"))
GOOD = json.dumps(chat("c", "Hi"))
VARIANTS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "text", [LOG, json.dumps([chat("s", "Grüße", "Hi")], indent=1, ensure_ascii=False)], ids=["log", "list"]
)
def test_everyday_variants_give_the_same_messages(bring, text, variant):
    bring(VARIANTS[variant](text))

    assert bring.texts("s") == ["Grüße", "Hi"]


@pytest.mark.parametrize(
    "spelling",
    [
        *(1773585000, 1773585000000, "1773585000.0", "2026-03-15 14:30", "2026-03-15T16:30:00+0200"),
        *("2026/03/15 14:30:00 UTC", "15.03.2026 14:30", "3/15/2026 2:30 PM", "March 15th, 2026 at 2:30pm"),
        *("Sun, 15 Mar 2026 14:30:00 GMT", "2026-03-15t14:30:00z"),
    ],
)
def test_a_time_may_be_spelled_in_many_ways(bring, spelling):
    bring([{"memory": "x", "created_at": spelling}])

    assert bring.memories()[0].at == datetime(2026, 3, 15, 14, 30, tzinfo=UTC)


def test_a_last_line_cut_anywhere_leaves_the_rest(bring):
    last = r'{"type": "user", "isMeta": false, "n": -1.5e3, "message": {"content": "é\n\ud83d\ude00"}}'.encode()
    for cut in range(1, len(last)):
        report = bring.report(LOG.encode() + last[:cut])

        assert "(line 3) is half written" in report["warnings"][0]
    assert bring.texts("s") == ["Grüße", "Hi"]


DAMAGED = {
    "cut off": (f"[{GOOD},\n{GOOD[:40]}", "line 2, record 2: the file ends too early"),
    "syntax": (f'[{GOOD},\n\n{{"a": oops}}]', "line 3, record 2: it is not JSON"),
    "middle line": (LOG + '{"type": "us\n' + LOG, "line 3: it is not JSON"),
    "whole last line": (LOG + '{"type": "user",}', "line 3: it is not JSON"),
    "encoding": (f'[{GOOD},\n"é"]'.encode("latin-1"), "not UTF-8"),
    "wrong type": ([chat("c", "Hi"), {"title": "t", "mapping": "x"}], "record 2: `mapping` is 'x'"),
    "not an object": (f"[{GOOD}, 7]", "record 2: it has 7"),
    "no time": ([{"memory": "x", "created_at": "soon"}], "'soon' is not a time"),
    "ambiguous date": ([{"memory": "x", "created_at": "01/02/2026"}], "2026-01-02 or 2026-02-01"),
    "long number": (f"[{GOOD}, [{'1' * 5000}]]", "line 1, record 2: it is not JSON"),
    "vast number": (f"[{GOOD}, 1e{'9' * 30}]", "a number is out of range"),
    "deep list": ("[" * 100_000, "nested more than"),
    "deep line": (LOG + '{"a":' * 100_000, "line 3: it is nested more than"),
    "unknown": ({"name": "package"}, "no record in it has a known shape"),
    "prose": ("Dear diary", "not JSON or a zip"),
    "empty": ("", "it is empty"),
    "cut zip": (b"PK\3\4 and no more", "cut off or damaged"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_a_damaged_file_is_refused_before_a_store_is_made(bring, case):
    content, cause = DAMAGED[case]

    assert cause in bring.refusal(content)
    assert not os.path.exists(bring.url)


@pytest.mark.parametrize("sound", ["", f"{GOOD}, "], ids=["at once", "later"])
def test_damage_in_the_last_shard_leaves_the_store_as_it_was(bring_to_both, tmp_path, sound):
    bring_to_both([chat("old", "Hi")])
    (folder := tmp_path / "export").mkdir()
    (folder / "0").write_text(json.dumps([chat("new", *"x" * 1200)]))
    (folder / "1").write_text(f"[{sound}{GOOD[:-30]}")

    assert f"{folder / '1'} at line 1" in bring_to_both.refusal(folder)
    assert (bring_to_both.texts("old"), bring_to_both.texts("new")) == (["Hi"], [])


@pytest.mark.parametrize("limit", ["MAX_RECORD_CHARACTERS", "MAX_RECORD_VALUES"])
@pytest.mark.parametrize("form", [lambda records: lines(*records), lambda records: records], ids=["lines", "list"])
def test_the_limits_are_on_a_record_not_on_the_file(bring, monkeypatch, form, limit):
    monkeypatch.setattr(streams, limit, 200_000 if limit.endswith("CHARACTERS") else 30_000)
    small = [chat(f"c{number}", "Hi", padding=[0] * 10_000) for number in range(10)]

    assert bring(form(small)) == (10, 10, 0)
    assert "one record has more than" in bring.refusal(form([*small, chat("c", "Hi", padding=[0] * 200_000)]))


def test_a_zip_bomb_is_refused_unread(bring, tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.json", "w") as member,
    ):
        for _ in range(60):
            member.write(b" " * 10**6)

    assert "The limit is 500 times" in bring.refusal(tmp_path / "bomb")


def test_a_zip_with_a_changed_byte_is_refused(bring, tmp_path):
    with zipfile.ZipFile(tmp_path / "zip", "w") as archive:
        archive.writestr("a.json", GOOD)

    assert "a.json: Bad CRC" in bring.refusal((tmp_path / "zip").read_bytes().replace(b"A chat", b"A chit"))


def test_what_is_not_a_file_is_refused(bring, tmp_path):
    os.mkfifo(tmp_path / "pipe")

    assert "There is no file" in bring.refusal(tmp_path / "missing")
    assert "Save it to a file" in bring.refusal(tmp_path / "pipe")
    assert "no file in it has a known shape" in bring.refusal(tmp_path)


def test_an_export_with_nothing_in_it_is_no_error(bring):
    assert bring([]) == bring({"results": []}) == (0, 0, 0)


def test_parents_in_a_circle_lose_nothing(bring):
    circle = chat("c", "One", "Two")
    circle["mapping"]["m0"]["parent"] = "m1"

    assert bring([circle]) == (1, 2, 0)
    assert bring(lines(line("u", "a", "user", "One"), line("a", "u", "assistant", "Two"))) == (1, 2, 0)


def test_text_and_names_that_the_store_would_refuse_are_mended(bring_to_both):
    long = "n" * 600
    export = [chat("c", "a\0b\ud83dc\udc00😀"), chat(long + "1", "Hi"), chat(long + "2", "Hi"), chat("\0", "Hi")]

    report = bring_to_both.report([*export, {"id": long, "memory": "é" * 40_000}, {"id": "2", "memory": " "}])

    assert (report["conversations"], len(report["warnings"])) == (4, 2)
    assert bring_to_both.texts("c") == ["a\ufffdb\ufffdc\ufffd😀"]
    assert all(len(memory.text.encode()) <= 65_536 for memory in bring_to_both.memories())


def test_digits_in_text_are_only_text(bring):
    bring([chat("c", text := "é" + "0123456789" * 500)])

    assert bring.texts("c") == [text]


def test_a_message_too_long_for_the_store_is_kept_in_parts(bring):
    text = "-" * 5_000_000 + "end"

    assert bring(lines(line("u", None, "user", text))) == (1, 2, 0)
    assert "".join(bring.texts("s")) == text


@given(st.text('\\ud83"😀é\n', min_size=1).filter(str.strip), st.integers(1, 16), st.uuids())
def test_text_survives_wherever_a_piece_ends(bring, monkeypatch, text, piece, name):
    monkeypatch.setattr(streams, "_CHUNK", piece)
    monkeypatch.setattr(streams, "_MAX_CHUNK", piece)

    bring([chat(name := f"{name}{text!r}", text)])

    assert bring.texts(name) == [text]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "id"]), inner),
    max_leaves=3,
)
WHOLE = [
    chat("c", "Hi", create_time=1),
    line("u", None, "assistant", [{"type": "text", "text": "Hi"}], timestamp=1),
    {"uuid": "c", "chat_messages": [{"uuid": "m", "sender": "human", "content": [{"type": "text", "text": "Hi"}]}]},
    {"conversations_memory": "x", "project_memories": {"p": "y"}, "memory_files": [{"content": "z"}]},
    {"id": "1", "memory": "x", "user_id": "u", "updated_at": 1},
    {"type": "entity", "name": "A", "entityType": "t", "observations": ["x"]},
]


@pytest.mark.parametrize("whole", WHOLE, ids=range(len(WHOLE)))
@given(data=st.data())
def test_any_value_in_any_place_is_imported_or_refused_in_words(bring, whole, data):
    def changed(value):
        if not isinstance(value, dict | list) or (value is not whole and data.draw(st.integers(0, 3)) == 3):
            return data.draw(JSON)
        copy = value.copy()
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        copy[key] = changed(value[key])
        return copy

    ended = bring.run(data.draw(st.sampled_from([lines, lambda record: [record]]))(changed(whole)))

    assert ended.stdout.startswith("Added") or ended.stderr.startswith("decklog: Cannot import")
