"""How well search finds and abstains in each language, beside plain BM25 and plain cosine.

    python -m benchmarks.languages FOLDER [--multilingual] [--half tuning]

FOLDER has a file for each language, such as xquad-de.json, with `messages` (id, session, speaker, text), `questions`
(question, evidence) and `offtopic`. An id begins with its article's number and a dot. The files translate one another,
question for question. Constants are chosen on the even articles and the first half of `offtopic`.

Plain BM25 has no stems or stop words, and takes unspaced scripts in pairs of characters. The plain methods never
refuse.
"""

import argparse
import json
import math
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np

import decklog
from decklog._search import analyser, model

TOP = 5
HALVES = {"tuning": 0, "held-out": 1}

Search = Callable[[str], list[str]]
Record = Callable[[str, Iterable[bool]], None]


class Language(NamedTuple):
    name: str
    messages: list[dict]
    answers: list[tuple[str, set[str]]]
    """Each question comes with the texts that answer it."""
    articles: list[int]
    """This has the article of each question."""
    offtopic: list[str]


class RememberingModel(model.Model):
    """Every scope holds the same texts, so each is embedded once."""

    def __init__(self, *, is_multilingual: bool) -> None:
        super().__init__(None, is_multilingual=is_multilingual)
        self.vectors: dict[str, np.ndarray] = {}

    def __call__(self, texts: list[str]) -> list[np.ndarray]:
        new = [text for text in texts if text not in self.vectors]
        self.vectors.update(zip(new, super().__call__(new), strict=True))
        return [self.vectors[text] for text in texts]


def article(message_id: str) -> int:
    return int(message_id.split(".")[0])


def load(path: Path, half: int) -> Language:
    file = json.loads(path.read_bytes())
    messages = [{**each, "text": each["text"].strip()} for each in file["messages"] if each["text"].strip()]
    texts = {each["id"]: each["text"] for each in messages}
    asked = [each for each in file["questions"] if article(each["evidence"][0]) % 2 == half]
    answers = [(each["question"].strip(), {texts[key] for key in each["evidence"]}) for each in asked]
    size = len(file["offtopic"]) // 2
    offtopic = [each.strip() for each in file["offtopic"][half * size :][:size]]
    return Language(path.stem.split("-")[-1], messages, answers, [article(q["evidence"][0]) for q in asked], offtopic)


def plain_bm25(texts: list[str]) -> Search:
    """Words are split at spaces and punctuation, and unspaced scripts into pairs of characters."""

    def terms(text: str) -> list[str]:
        parts = [part for word in analyser.words(text) for part in analyser.split_scripts(word)]
        return [term for run, word in parts for term in ([word] if word else re.findall("(?=(..))", run))]

    documents = [Counter(terms(text)) for text in texts]
    frequency, usual = Counter(term for each in documents for term in each), mean(each.total() for each in documents)

    def score(counts: Counter[str], asked: set[str]) -> float:
        damping = 1.2 * (0.25 + 0.75 * counts.total() / usual)
        idfs = {term: math.log((len(texts) + 1) / (frequency[term] + 0.5)) for term in asked.intersection(counts)}
        return sum(idf * counts[term] / (counts[term] + damping) for term, idf in idfs.items())

    def search(query: str) -> list[str]:
        asked = set(terms(query))
        return [texts[at] for at in np.argsort([-score(each, asked) for each in documents])[:TOP]]

    return search


def plain_cosine(texts: list[str], embedder: RememberingModel) -> Search:
    vectors = np.array(embedder(texts))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return lambda query: [texts[at] for at in np.argsort(-vectors @ embedder([query])[0])[:TOP]]


def append(scope: decklog.Scope, name: str, messages: Iterable[dict]) -> None:
    for session, turns in groupby(messages, lambda message: message["session"]):
        scope.history.append(f"{name} {session}", turns)


def history(scope: decklog.Scope, *, abstain: bool = True) -> Search:
    return lambda query: [hit.text for hit in scope.history.search(query, limit=TOP, abstain=abstain)]


def recall(scope: decklog.Scope) -> Search:
    return lambda query: [each.text for each in scope.memory.recall(query, limit=TOP)]


def brief(scope: decklog.Scope, texts: list[str]) -> Search:
    """A brief quotes a memory as JSON does, and cuts a long one."""
    starts = {text: json.dumps(text[:40], ensure_ascii=False)[:-1] for text in texts}

    def search(task: str) -> list[str]:
        shown = scope.brief(task).text
        return [text for text, start in starts.items() if start in shown]

    return search


def found(search: Search, answers: Iterable[tuple[str, set[str]]]) -> list[bool]:
    return [not texts.isdisjoint(search(question)) for question, texts in answers]


def refused(search: Search, questions: Iterable[str]) -> list[bool]:
    return [not search(question) for question in questions]


def whole_scope(store: decklog.Store, language: Language, embedder: RememberingModel, record: Record) -> None:
    scope, texts = store.agent(language.name), [each["text"] for each in language.messages]
    append(scope, language.name, language.messages)
    record("Plain BM25", found(plain_bm25(texts), language.answers))
    record("Plain cosine", found(plain_cosine(texts, embedder), language.answers))
    record("Found with abstain=False", found(history(scope, abstain=False), language.answers))
    record("Found", found(history(scope), language.answers))
    record("Refused", refused(history(scope), language.offtopic))


def small_scopes(store: decklog.Store, language: Language, record: Record) -> None:
    """Each article makes a scope, with its sentences both as messages and as memories."""
    for number in sorted(set(language.articles)):
        scope = store.agent(f"{language.name} {number}")
        messages = [each for each in language.messages if article(each["id"]) == number]
        append(scope, language.name, messages)
        for message in messages:
            scope.memory.remember(message["text"])
        answers = [each for each, source in zip(language.answers, language.articles, strict=True) if source == number]
        searches: dict[str, Search] = {
            "One article": history(scope),
            "As memories": recall(scope),
            "In a brief": brief(scope, [each["text"] for each in messages]),
        }
        for name, search in searches.items():
            record(f"{name}: found", found(search, answers))
            record(f"{name}: refused", refused(search, language.offtopic))


def asked_in_english(
    store: decklog.Store, language: Language, english: Language, embedder: RememberingModel, record: Record
) -> None:
    answers = [(asked, texts) for (asked, _), (_, texts) in zip(english.answers, language.answers, strict=True)]
    search = history(store.agent(language.name))
    cosine = plain_cosine([each["text"] for each in language.messages], embedder)
    record("Asked in English: plain cosine", found(cosine, answers))
    record("Asked in English: found", found(search, answers))
    record("Asked in English: refused", refused(search, english.offtopic))


def measure(languages: list[Language], embedder: RememberingModel) -> dict[str, dict[str, list[bool]]]:
    table: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    english = next((each for each in languages if each.name == "en"), None)
    with tempfile.TemporaryDirectory() as scratch, decklog.open(Path(scratch, "store.db"), embedder=embedder) as store:
        mixed = store.agent("mixed")
        for language in languages:
            append(mixed, language.name, language.messages)
        for language in languages:

            def record(row: str, outcomes: Iterable[bool], name: str = language.name) -> None:
                table[row][name] += outcomes

            whole_scope(store, language, embedder, record)
            small_scopes(store, language, record)
            if not embedder.is_multilingual:  # That model rightly finds the ten translations too.
                record("All languages in one scope: found", found(history(mixed), language.answers))
                record("All languages in one scope: refused", refused(history(mixed), language.offtopic))
            elif english is not None and language is not english:
                asked_in_english(store, language, english, embedder, record)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--multilingual", action="store_true")
    parser.add_argument("--half", choices=HALVES, default="held-out")
    options = parser.parse_args()
    languages = [load(path, HALVES[options.half]) for path in sorted(options.folder.glob("*.json"))]
    names = [each.name for each in languages]
    print(f"| | {' | '.join(names)} | Mean |")
    for row, outcomes in measure(languages, RememberingModel(is_multilingual=options.multilingual)).items():
        shares = {name: 100 * mean(each) for name, each in outcomes.items()}
        cells = [f"{shares[name]:.0f}" if name in shares else "" for name in names]
        print(f"| {row} | {' | '.join(cells)} | {mean(shares.values()):.1f} |")


if __name__ == "__main__":
    main()
