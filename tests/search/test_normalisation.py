import sys
import unicodedata

from hypothesis import given, strategies as st

from decklog._search import normalisation


@given(st.lists(st.text(max_size=30) | st.text("e\u0301\u0315\u0300\u1100\u1161\uff76\uff9eﬁ", max_size=30)))
def test_text_without_a_long_run_of_marks_is_normalised_as_unicode_says(words):
    text = " ".join(words)

    assert normalisation.nfkc(text) == unicodedata.normalize("NFKC", text)


def test_no_long_run_of_any_mark_is_sorted_in_one_piece(monkeypatch):
    characters = map(chr, range(sys.maxunicode + 1))
    marks = [each for each in characters if unicodedata.combining(unicodedata.normalize("NFKD", each)[0])]
    lengths = []
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: lengths.append(len(text)) or text)

    for mark in marks:
        normalisation.nfkc("a" + (mark + "\u0300") * 100)

    assert max(lengths) < 40
