"""Finding and abstaining work in other languages than English, with no setting."""

import pytest
from everyday_texts import SAMPLES
from hypothesis import given, strategies as st

import decklog
from decklog._search import analyser, forms, languages

ATTACHED = [
    ("فاتورة", "وصلت الفاتورة أمس"),
    ("الفاتورة", "وصلت فاتورة جديدة"),
    ("فاتورة", "اتصل العميل وبالفاتورة خطأ"),
    ("مدير", "أرسلت رسالة للمدير"),
    ("سيارة", "ذهبت بسيارتي"),
    ("כסף", "שילמתי בכסף"),
    ("חשבונית", "שלחתי את החשבוניות"),
    ("הבית", "אני נשאר בבית"),
    ("ירושלים", "נסענו לחיפה ומירושלים חזרנו"),
    ("usine", "Nous fermons l’usine"),
    ("acqua", "Il prezzo dell'acqua sale"),
    ("Ankara", "Yarın Ankara'da bir toplantı var"),
    ("hus", "Jag har sålt huset"),
    ("град", "Градът е голям"),
    ("Vertrag", "Der Mietvertrag ist unterschrieben"),
    ("집", "내일 집에서 만납시다"),
    ("ยา", "ฉันกินยาทุกวัน"),
    ("ភ្នំពេញ", "ខ្ញុំរស់នៅភ្នំពេញ"),
    ("thé", "Je bois du thé"),
]


def fill(scope, texts):
    for text in texts:
        scope.memory.remember(text)
        scope.history.append(text, [{"speaker": "user", "text": text}])
    return scope


def answers(scope, query):
    """List what history and memory each give."""
    return [[each.text for each in found] for found in (scope.history.search(query), scope.memory.recall(query))]


def test_a_word_is_found_with_what_is_attached_to_it(store):
    for number, (query, text) in enumerate(ATTACHED):
        assert answers(fill(store.agent(f"a{number}"), [text]), query) == [[text]] * 2, query


@pytest.mark.parametrize("embedder", ["default", None])
def test_a_small_scope_answers_its_questions_and_no_others(real_model, sqlite_url, embedder):
    with decklog.open(sqlite_url, embedder=embedder) as store:
        for language, (facts, unanswered) in SAMPLES.items():
            scope = fill(store.agent(language), facts.values())
            for question, fact in facts.items():
                assert [found[:1] for found in answers(scope, question)] == [[fact]] * 2, question
                assert fact in scope.brief(question).text
            for question in unanswered:
                assert answers(scope, question) == [[], []], question
                assert not any(fact in scope.brief(question).text for fact in facts.values())


def test_a_scope_of_many_languages_answers_in_each(real_model, store):
    english = "My physician prescribed antibiotics"
    scope = fill(
        store.agent("all"), [english, *(f for each in SAMPLES.values() for f in each.facts_by_question.values())]
    )

    for facts, unanswered in SAMPLES.values():
        for question, fact in facts.items():
            assert fact in answers(scope, question)[1][:2], question
        for question in unanswered:
            assert answers(scope, question) == [[], []], question
    for question, fact in (SAMPLES["German"].facts_by_question | SAMPLES["Thai"].facts_by_question).items():
        assert answers(scope, question)[0][0] == fact
    assert answers(scope, "doctor appointment") == [[english]] * 2


def test_an_english_word_is_not_taken_for_a_foreign_function_word(sqlite_url):
    texts = ["The van is at the door", "The war ended", "Our AI policy is strict", "The son of the man"]
    with decklog.open(sqlite_url) as store:
        scope = fill(store.agent("a"), texts)

        for query, text in zip(("van hire", "war memorial", "ai rules", "son birthday"), texts, strict=True):
            assert answers(scope, query)[1] == [text]


def test_the_passage_of_a_long_message_has_the_inflected_word(sqlite_url):
    with decklog.open(sqlite_url) as store:
        for language, (facts, _) in SAMPLES.items():
            if len(facts) > 1:
                (question, fact), (_, other), *_ = facts.items()
                filler, history = f"{other}.\n" * (1200 // len(other)), store.agent(language).history
                history.append("chat", [{"speaker": "user", "text": f"{filler}{fact}\n{filler}"}])
                assert [fact in hit.passage for hit in history.search(question)] == [True], question


_PIECES = [word for each in SAMPLES.values() for fact in each.facts_by_question.values() for word in fact.split()]


@given(st.lists(st.sampled_from([*_PIECES, *" ,.+-_()0159٣๓aZ"]) | st.characters(exclude_categories=["Cs"])))
def test_an_entry_has_every_term_that_the_first_release_would_give_it(pieces):
    text = "".join(pieces)
    words = analyser.words(text)

    remaining = iter(forms.document_terms(text, words, languages.guess(text, words)))

    assert all(term in remaining for term in analyser.terms(text))
