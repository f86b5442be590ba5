"""What the words of two texts show that their embeddings miss: overlap, numbers, names and negation."""

import re
from collections.abc import Set
from difflib import SequenceMatcher
from functools import cache, cached_property, lru_cache
from itertools import permutations

from decklog._repetition import word_lists
from decklog._search import analyser, normalisation

_SAME_CLAUSES = 0.8
_SAME_WORD = 0.85  # One letter wrong in seven, or missing from four.
_ARTICLES = frozenset(("a", "an", "the"))

_NOT = re.compile(r"(?i)(?:\bca|\bwo)?n['’]t\b")
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)*")
_MOMENT = re.compile(r"(?i)\b\d{1,4}[-/]\d\d?[-/]\d{1,4}\b|\b\d\d?:\d\d\b|(?:(?<=\d)|(?<=\d ))[ap]m\b")
_LABEL = re.compile(r"`[^`\n]{1,80}`|\b[\w.+-]{1,64}@[\w-]+|(?<=\w )[A-HJ-Z]\b(?![.'’-]\w)")
_IMPLIED_NEGATION = re.compile(rf"\b(?:{word_lists.IMPLIED_NEGATIONS})\b")
_SPELLED = re.compile(r"[a-z]{4,30}")
_SIGN = re.compile(r"[<>!=]=|[<>](?= ?\d)|(?<![\w-])[-−](?=\d)|(?<=\w)(?:\+\+|#)(?!\w)|[$€£¥]")
_TOKEN = re.compile(r"\w+(?:[./@-]\w+)*")
_IDENTIFIER = re.compile(r"[^\W\d]{2}[./@][^\W\d]{2}|\w_\w|[a-z][A-Z]")
_OPENING = re.compile(r"(?:^|[.!?:\n])\W*")


class Wording:
    def __init__(self, text: str) -> None:
        self.text = normalisation.nfkc(text)
        spelled = _NUMBER.sub(lambda found: _plain_number(found[0]), _NOT.sub(" not", self.text))
        self.words = [word_lists.NUMBERS.get(word, word) for word in analyser.words(spelled)]
        self.sequence = [term for word in self.words if word not in _ARTICLES for term in _terms(word) or (word,)]
        """Stems and small words, in order."""
        self.terms = frozenset(term for word in self.words for term in _terms(word))
        self.numbers = frozenset(_NUMBER.findall(spelled)) | {word for word in self.words if word.isdecimal()}
        self.marks = [] if self.words else self.text.split()
        """What stands in for words in a text that has none, such as a row of emoji."""
        self.signs = frozenset(_SIGN.findall(self.text))

    @cached_property
    def negations(self) -> int:
        unspaced = sum(map(self.text.count, word_lists.UNSPACED_NEGATIONS))
        following = [*self.words[1:], ""]
        return unspaced + sum(
            word in word_lists.NEGATIONS and after not in ("only", "just")
            for word, after in zip(self.words, following, strict=False)
        )

    @cached_property
    def implied_denials(self) -> list[str | None]:
        """The first term after each word such as "avoid", if there is one."""
        _, *rests = _IMPLIED_NEGATION.split(" ".join(self.words))
        return [next(iter(analyser.terms(rest)), None) for rest in rests]

    @cached_property
    def moments(self) -> frozenset[str]:
        """Dates and times of day, whose numbers mean something else in another order."""
        return frozenset(found.lower().replace("/", "-") for found in _MOMENT.findall(self.text))

    @cached_property
    def labels(self) -> frozenset[str]:
        """Names that count to the letter: `code`, addresses, and the "B" of "plan B"."""
        return frozenset(found.casefold() for found in _LABEL.findall(self.text))

    @cached_property
    def names(self) -> frozenset[str]:
        """The terms of capitalised words, days, months, paths and identifiers."""
        openings = {found.end() for found in _OPENING.finditer(self.text)}
        tokens = list(_TOKEN.finditer(self.text))
        is_title = len(tokens) > 4 and sum(token[0][0].isupper() for token in tokens) > 0.7 * len(tokens)
        names = [
            token[0]
            for token in tokens
            if _IDENTIFIER.search(token[0])
            or token[0].lower() in word_lists.CALENDAR
            or (token[0][0].isupper() and token.start() not in openings and not is_title)
        ]
        return frozenset(analyser.terms(" ".join(names))) & self.terms

    @cached_property
    def openers(self) -> frozenset[str]:
        """The terms of words that may be capitalised only because they open a sentence."""
        words = [_TOKEN.match(self.text, found.end()) for found in _OPENING.finditer(self.text)]
        return frozenset(analyser.terms(" ".join(word[0] for word in words if word and word[0][0].isupper())))


def overlap(a: Wording, b: Wording) -> float:
    """The share of their terms that they have in common."""
    ours, theirs = (a.terms, b.terms) if a.terms and b.terms else ({*a.words, *a.marks}, {*b.words, *b.marks})
    return 2 * len(ours & theirs) / max(1, len(ours) + len(theirs))


def other_numbers(a: Wording, b: Wording) -> bool:
    """Whether each has a number, a date or a measure that the other does not."""
    ours, theirs = (side.numbers | ({"1"} if "one" in side.words else set()) for side in (a, b))
    return (
        _each_has_its_own(ours, theirs) or _each_has_its_own(a.moments, b.moments) or _rivals(a, b, word_lists.MEASURES)
    )


def other_names(a: Wording, b: Wording) -> bool:
    """Whether each names something that the other does not."""
    if _each_has_its_own(a.labels, b.labels):
        return True
    only_a, only_b = _unshared(a, b), _unshared(b, a)
    sure_a, sure_b = only_a & a.names, only_b & b.names
    if sure_a or sure_b:
        return bool((sure_a or only_a & a.openers) and (sure_b or only_b & b.openers))
    # "Ana approved it" and "Bo approved it". An everyday word that opens a sentence is no name.
    return all(only and only <= side.openers - analyser.everyday_terms() for only, side in ((only_a, a), (only_b, b)))


def negated(a: Wording, b: Wording) -> bool:
    """Whether one denies what the other does not. The less alike they are, the less exactly that can be told."""
    if a.negations and b.negations and (_denied(a) ^ _denied(b)) & a.terms & b.terms:
        return True
    ours, theirs = _negations(a, b), _negations(b, a)
    return ours != theirs if overlap(a, b) >= _SAME_CLAUSES else bool(ours) != bool(theirs)


def same_relations(a: Wording, b: Wording) -> bool:
    """Whether they agree in the small words that can turn a claim: "to" and "from", "all" and "some"."""
    return word_lists.RELATIONS.isdisjoint(set(a.words) ^ set(b.words))


def same_frame(a: Wording, b: Wording) -> bool:
    """Whether they are built of the same words, so that order tells. A free rewording reorders as it likes."""
    ours, theirs = set(a.words), set(b.words)
    return a.terms == b.terms or 2 * len(ours & theirs) >= _SAME_CLAUSES * (len(ours) + len(theirs))


def opposed(a: Wording, b: Wording) -> bool:
    """Whether one has a word, and the other has its opposite instead."""
    ours, theirs = set(a.words) - set(b.words), set(b.words) - set(a.words)
    return _rivals(a, b, word_lists.OPPOSITES) or any(
        not others.isdisjoint(_reversals(word)) for words, others in ((ours, theirs), (theirs, ours)) for word in words
    )


def misspelt(a: Wording, b: Wording) -> bool:
    """Whether they differ only by a slip of the keys inside one long word."""
    if len(a.words) != len(b.words):
        return False
    changed = [pair for pair in zip(a.words, b.words, strict=True) if pair[0] != pair[1]]
    if len(changed) != 1:
        return False
    ((one, other),) = changed
    if not (_SPELLED.fullmatch(one) and _SPELLED.fullmatch(other)):
        return False
    return one[:2] == other[:2] and SequenceMatcher(None, one, other).ratio() >= _SAME_WORD


def _each_has_its_own(ours: Set[str], theirs: Set[str]) -> bool:
    return bool(ours - theirs and theirs - ours)


def _rivals(a: Wording, b: Wording, table: str) -> bool:
    """Whether each has, and the other lacks, a word from a different part of one line of the table."""
    ours, theirs = set(a.sequence) - set(b.sequence), set(b.sequence) - set(a.sequence)
    return any(ours & one and theirs & other for line in _lines(table) for one, other in permutations(line, 2))


def _reversals(word: str) -> list[str]:
    """What its opposite might be, going by its form: "unsafe" for "safe", and "useless" for "useful"."""
    if len(word) <= 3:
        return []
    found = [prefix + word for prefix in word_lists.OPPOSING_PREFIXES]
    found += [other + word.removeprefix(one) for one, other in word_lists.OPPOSING_STARTS if word.startswith(one)]
    return [*found, word.removesuffix("ful") + "less"]


def _negations(own: Wording, other: Wording) -> int:
    """A word such as "avoid" counts only if it denies something that the other text has, and that has no such word."""
    if other.implied_denials or (own.negations and other.negations):
        return own.negations
    return own.negations + sum(term is None or term in other.terms for term in own.implied_denials)


def _denied(text: Wording) -> set[str]:
    """The first term after each negation."""
    found, waiting = set(), False
    for word in text.words:
        if word in word_lists.NEGATIONS:
            waiting = True
        elif waiting and (terms := _terms(word)):
            found.add(terms[0])
            waiting = False
    return found


def _unshared(own: Wording, other: Wording) -> frozenset[str]:
    """The terms that the other text lacks, even in a longer or shorter form: "Syria" and "Syrian"."""
    theirs = other.terms - own.terms
    beginnings = {term[:-cut] for term in theirs for cut in (1, 2, 3) if len(term) - cut > 3}
    return frozenset(
        term
        for term in own.terms - other.terms - beginnings
        if not any(len(term) - cut > 3 and term[:-cut] in theirs for cut in (1, 2, 3))
    )


def _plain_number(number: str) -> str:
    return re.sub(r"^(\d+)\.0+$", r"\1", number.replace(",", ""))


@lru_cache(maxsize=16_384)
def _terms(word: str) -> tuple[str, ...]:
    return tuple(analyser.terms(word))


@cache
def _lines(table: str) -> list[tuple[frozenset[str], ...]]:
    lines = table.replace("\n        ", " ").strip().splitlines()
    return [tuple(frozenset(Wording(side).sequence) for side in line.split("/")) for line in lines]
