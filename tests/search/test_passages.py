import unicodedata

import pytest
from hypothesis import given, strategies as st

import decklog

FILLER = "The weather was mild and the trains ran on time. "


@pytest.fixture
def history(sqlite_url, _opened_at_once):
    with decklog.open(sqlite_url) as store:
        yield store.agent("support").history


def passage(history, text, query):
    history.append("chat", [{"speaker": "ana", "text": text}])
    (hit,) = history.search(query, abstain=False)
    assert hit.text == text
    assert hit.passage in text
    assert len(hit.passage) <= 600
    return hit.passage


def test_a_short_message_is_its_own_passage(scope):
    text = " Zeppelin! " + "x" * 589

    assert passage(scope.history, text, "zeppelin") == text


@pytest.mark.parametrize(
    ("filler", "said", "query"),
    [
        (FILLER, "We paid the harbour fees twice. ", "Did we pay?"),
        (FILLER, "Two families cancelled. ", "family cancelling"),
        ("İstanbul İzmir arası yol uzun. ", "Fatura yarın ödenecek. ", "fatura"),
        ("Il faisait beau ce matin. ", "L'été sera chaud. ", "ete"),
        ("Погода была хорошая. ", "Мы оплатили счета вчера. ", "счет"),
        ("今天天气很好。", "我吃花生会过敏。", "花生"),
        ("आज मौसम अच्छा था। ", "मुझे मूंगफली से एलर्जी है। ", "मूंगफली"),
        ("كان الطقس جميلا. ", "وصلت فاتورة جديدة. ", "فاتورة"),
        ("- an item of a list\n", "- the zeppelin's hangar\n", "zeppelin"),
    ],
)
@pytest.mark.parametrize("before", [0, 150, 300])
def test_a_passage_is_whole_sentences_around_the_match(history, filler, said, query, before):
    shown = passage(history, filler * before + said + filler * (300 - before), query)

    assert said.strip() in shown
    assert not shown.replace(said.strip(), "").replace(filler.strip(), "").strip()
    assert len(shown) > 500


def test_a_passage_is_where_the_terms_stand_together(history):
    scattered = "".join(f"The {word} was fine. {FILLER * 20}" for word in ("refund", "webhook", "signature") * 2)

    shown = passage(
        history, f"{scattered}Check the signature of each refund webhook. {scattered}", "webhook signature refund"
    )

    assert "Check the signature of each refund webhook." in shown


def test_a_quoted_line_is_shown_whole_though_its_words_come_earlier(history):
    line = "If you were to do so, then the keys would have to be rotated before all of that."

    assert line in passage(history, f"Rotated keys. {FILLER * 40}{line} {FILLER * 40}", f'You wrote "{line}" Why?')


def test_without_a_sentences_end_the_cut_is_between_words(history):
    shown = passage(history, "sandwich " * 300 + "zeppelin " + "sandwich " * 300, "zeppelin")

    assert set(shown.split()) == {"sandwich", "zeppelin"}


@pytest.mark.parametrize("padding", range(4))
def test_without_a_space_no_letter_loses_its_marks(history, padding):
    shown = passage(history, "ที่นี้" * 300 + "แมว" + "ก" * padding + "ที่นี้" * 300, "แมว")

    assert "แมว" in shown
    assert not unicodedata.category(shown[0]).startswith("M")
    assert shown.endswith(("ที่", "นี้"))


def test_a_passage_is_found_by_meaning_alone(real_model, history):
    story = "My puppy swallowed a sock, so we rushed him to the vet. " + "He is a young beagle. " * 9
    text = f"{FILLER * 60}\n{story}\n{FILLER * 60}"

    assert "swallowed a sock" in passage(history, text, "sick dog")


def test_the_largest_message_has_a_passage_at_its_end(history):
    assert passage(history, FILLER * 85_000 + "The train hit a zeppelin.", "train zeppelin").endswith("a zeppelin.")


def test_any_text_has_a_passage_that_holds_the_match(sqlite_url):
    pieces = st.text(
        st.characters(exclude_categories=["Cs"], exclude_characters="\0") | st.sampled_from(" .\n。"), max_size=9
    )
    sides = st.builds(lambda piece, times: piece * times, pieces, st.sampled_from([0, 1, 70, 700]))
    with decklog.open(sqlite_url) as store:
        agents = (store.agent(str(number)) for number in range(10**6))

        @given(sides, sides)
        def check(before, after):
            assert "zeppelin" in passage(next(agents).history, f"{before} zeppelin {after}", "zeppelin")
            passage(next(agents).history, before + after, "nothing of the kind")

        check()
