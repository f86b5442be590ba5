"""A judge is asked little, outside transactions, and cannot do harm by failing."""

import sys
import threading
from types import SimpleNamespace

import pytest

import decklog
from decklog._repetition import judge

POINT = "Retries without jitter cause a thundering herd."
LOOSELY = "Retries need jitter, or a herd."
CLOSELY = "If retries are without jitter, they cause a thundering herd."


@pytest.fixture
def judged_by(url):
    stores = []

    def said(judge):
        stores.append(decklog.open(url, judge=judge))
        return stores[-1].agent("agent").said

    yield said
    for store in stores:
        store.close()


def test_the_judge_decides_between_similar_and_repeat(judged_by):
    judged_by(None).record(POINT)
    assert [judged_by(None).check(text).level for text in (LOOSELY, CLOSELY)] == ["similar", "repeat"]
    assert judged_by(lambda a, b: 0.95).check(LOOSELY).level == "repeat"
    assert judged_by(lambda a, b: 0.05).check(CLOSELY).level == "similar"


@pytest.mark.parametrize("text", ["Ana owes Bo 50 dollars for the taxi", "Bo owes Ana 40 dollars for the taxi"])
def test_only_a_sure_judge_blocks_other_numbers_or_swapped_roles(judged_by, text):
    judged_by(None).record("Ana owes Bo 40 dollars for the taxi")
    assert judged_by(lambda a, b: 0.94).check(text).level == "similar"
    assert judged_by(lambda a, b: 0.99).check(text).level == "repeat"


def test_no_judge_can_clear_a_copy(judged_by):
    said = judged_by(lambda a, b: 0.0)
    said.record(POINT)
    assert said.check(POINT.lower()).level == "repeat"


def test_only_the_few_closest_are_judged_and_the_store_stays_free_meanwhile(judged_by):
    asked, elsewhere = [], judged_by(None)

    def judge(earlier, new):
        asked.append((earlier, new))
        elsewhere.dismiss(unrelated.id, "This would wait if the scope were locked")
        return 0.0

    unrelated = elsewhere.record("The cookie lacks a flag.")
    for number in range(20):
        elsewhere.record(f"Retries need jitter, or a herd hits service {number} hard.")
    judged_by(judge).reserve(LOOSELY)
    assert len(asked) == 3
    assert all("service" in earlier and new == LOOSELY for earlier, new in asked)


@pytest.mark.parametrize("answer", [RuntimeError("quota"), None, "0.9", float("nan"), 7, -0.1, [0.1]], ids=repr)
def test_a_broken_judge_is_reported_and_lets_no_near_copy_through(judged_by, answer):
    def judge(a, b):
        if isinstance(answer, Exception):
            raise answer
        return answer

    said = judged_by(judge)
    entry = said.record(POINT)
    with pytest.raises(decklog.Repeated, match="judge is not working") as held:
        said.reserve(CLOSELY)
    assert (held.value.verdict.degraded, said.all()) == (True, [entry])


def test_a_judge_that_hangs_is_given_up_on_and_gathers_few_threads(judged_by, monkeypatch):
    monkeypatch.setattr(judge, "TIMEOUT_SECONDS", 0.02)
    before, wake = threading.active_count(), threading.Event()
    said = judged_by(lambda a, b: wake.wait())
    entry = said.record(POINT)
    try:
        for _ in range(10):
            with pytest.raises(decklog.Repeated, match="did not answer in time"):
                said.reserve(CLOSELY)
        assert threading.active_count() <= before + 4
    finally:
        wake.set()
    assert said.all() == [entry]


def test_what_arrives_while_the_judge_thinks_is_judged_too(judged_by):
    elsewhere = judged_by(None)
    elsewhere.record("Jitter is a word.")

    def judge(earlier, new):
        if earlier != POINT:
            elsewhere.record(POINT)
        return float(earlier == POINT)

    with pytest.raises(decklog.Repeated, match="judge finds"):
        judged_by(judge).reserve(LOOSELY)


def test_a_reservation_is_not_starved_by_endless_arrivals(judged_by):
    elsewhere = judged_by(None)
    elsewhere.record(POINT)

    def judge(earlier, new):
        elsewhere.record("Retries need jitter, or a herd, and backoff and limits.")
        return 0.0

    assert judged_by(judge).reserve(LOOSELY) in elsewhere.all()


def test_the_entailment_judge_names_its_extra_when_that_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(decklog.InvalidInput, match=r"\[judge\]"):
        decklog.EntailmentJudge()


def test_the_entailment_judge_needs_both_directions_and_reads_the_models_own_labels(monkeypatch):
    class CrossEncoder:
        """Finds that a text entails any that it contains."""

        config = SimpleNamespace(label2id={"NEUTRAL": 0, "CONTRADICTION": 1, "ENTAILMENT": 2})

        def __init__(self, name, **options):
            pass

        def predict(self, pairs, **options):
            return [[-2.0, -3.0, 4.0] if b in a else [4.0, 0.0, -5.0] for a, b in pairs]

    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(CrossEncoder=CrossEncoder))
    judge = decklog.EntailmentJudge()
    assert judge("Cats purr.", "Hello everyone! Cats purr.") > 0.9
    assert judge("Cats purr", "Cats purr at night") < 0.5


def test_the_entailment_judge_sees_a_changed_word_beyond_the_length_that_its_model_reads(monkeypatch):
    class CrossEncoder:
        config = SimpleNamespace(label2id={"neutral": 0, "contradiction": 1, "entailment": 2})

        def __init__(self, name, max_length, **options):
            self.length = max_length

        def predict(self, pairs, **options):
            return [[-2, -3, 4] if a[: self.length] == b[: self.length] else [0, 4, -5] for a, b in pairs]

    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(CrossEncoder=CrossEncoder))
    opening = " ".join(f"Batch {number} of the accounts has moved." for number in range(30))
    for frame, one, other in (("Your refund was {}.", "approved", "declined"), ("The patch is {}.", "old", "new")):
        assert decklog.EntailmentJudge()(f"{opening} {frame.format(one)}", f"{opening} {frame.format(other)}") < 0.5
