"""Compares what embeddings miss in two texts: term overlap, numbers, names and negation."""

import re
from collections.abc import Set
from functools import cache, cached_property, lru_cache
from itertools import permutations

from decklog._repetition import word_lists
from decklog._search import analyser, normalisation

_SAME_CLAUSES = 0.8
_ARTICLES = frozenset(("a", "an", "the"))

_NOT = re.compile(r"(?i)(?:\bca|\bwo)?n['’]t\b")
_INITIALS = re.compile(r"\b(?:[A-Z]\.){2,}")
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)*")
_DAY_FIRST = re.compile(rf"(?i)\b(\d\d?) ({'|'.join(word_lists.MONTHS)})\b")
_DATETIME = re.compile(r"(?i)\b\d{1,4}[-/]\d\d?[-/]\d{1,4}\b|\b\d\d?:\d\d\b|(?:(?<=\d)|(?<=\d ))[ap]m\b")
_LABEL = re.compile(r"`[^`\n]{1,80}`|\b[\w.+-]{1,64}@[\w-]+|(?<=\w )[A-HJ-Z]\b(?![.'’-]\w)")
_IMPLIED_NEGATION = re.compile(rf"\b(?:{word_lists.IMPLIED_NEGATIONS})\b")
_SIGN = re.compile(r"[<>!=]=|[<>](?= ?\d)|(?<![\w-])[-−](?=\d)|(?<=\w)(?:\+\+|#)(?!\w)|[$€£¥]")
_TOKEN = re.compile(r"\w+(?:[./@-]\w+)*")
_IDENTIFIER = re.compile(r"[^\W\d]{2}[./@][^\W\d]{2}|\w_\w|[a-z][A-Z]")
_OPENING = re.compile(r"(?:^|[.!?:\n])\W*")


class Wording:
    def __init__(self, text: str) -> None:
        self.text = _INITIALS.sub(lambda found: found[0].replace(".", ""), normalisation.nfkc(text))
        spelled = _NUMBER.sub(_plain_number, _DAY_FIRST.sub(r"\2 \1", _NOT.sub(" not", self.text)))
        self.words = [word_lists.NUMBERS.get(word, word) for word in analyser.words(spelled)]
        self.sequence = [term for word in self.words if word not in _ARTICLES for term in _terms(word) or (word,)]
        """The sequence has stems and stop words, in order."""
        self.terms = frozenset(term for word in self.words for term in _terms(word))
        self.numbers = frozenset(_NUMBER.findall(spelled)) | {word for word in self.words if word.isdecimal()}
        self.marks = [] if self.words else self.text.split()
        """These stand in for words in a text that has none, such as a row of emoji."""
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
        """List the first term after each word such as "avoid"."""
        _, *rests = _IMPLIED_NEGATION.split(" ".join(self.words))
        return [next(iter(analyser.terms(rest)), None) for rest in rests]

    @cached_property
    def before_commas(self) -> frozenset[str]:
        """These terms may end an item of a list."""
        return frozenset(term for part in self.text.split(",")[:-1] for term in analyser.terms(part)[-1:])

    @cached_property
    def datetimes(self) -> frozenset[str]:
        """The numbers of a date or a time mean something else in another order."""
        return frozenset(result.lower().replace("/", "-") for result in _DATETIME.findall(self.text))

    @cached_property
    def labels(self) -> frozenset[str]:
        """Labels must match exactly: `code`, addresses, and the "B" of "plan B"."""
        return frozenset(result.casefold() for result in _LABEL.findall(self.text))

    @cached_property
    def names(self) -> frozenset[str]:
        """Capitalised words, days, months, paths and identifiers count as names."""
        openings = {result.end() for result in _OPENING.finditer(self.text)}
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
        """These words may be capitalised only because they open a sentence."""
        words = [_TOKEN.match(self.text, result.end()) for result in _OPENING.finditer(self.text)]
        return frozenset(analyser.terms(" ".join(word[0] for word in words if word and word[0][0].isupper())))


def overlap(a: Wording, b: Wording) -> float:
    """Return the Dice coefficient of their terms."""
    ours, theirs = (a.terms, b.terms) if a.terms and b.terms else ({*a.words, *a.marks}, {*b.words, *b.marks})
    return 2 * len(ours & theirs) / max(1, len(ours) + len(theirs))


def numbers_differ(a: Wording, b: Wording) -> bool:
    """Each must have a number, a date or a measure that the other lacks."""
    ours, theirs = (side.numbers | ({"1"} if "one" in side.words else set()) for side in (a, b))
    return (
        _both_have_extras(ours, theirs)
        or _both_have_extras(a.datetimes, b.datetimes)
        or _contrast(a, b, word_lists.MEASURES)
    )


def names_differ(a: Wording, b: Wording) -> bool:
    """Each must name something that the other does not."""
    if _both_have_extras(a.labels, b.labels):
        return True
    only_a, only_b = _unshared(a, b), _unshared(b, a)
    sure_a, sure_b = only_a & a.names, only_b & b.names
    if sure_a or sure_b:
        return bool((sure_a or only_a & a.openers) and (sure_b or only_b & b.openers))
    # An opening word may be a name, as in "Ana approved it", unless it is an everyday word.
    return all(only and only <= side.openers - analyser.everyday_terms() for only, side in ((only_a, a), (only_b, b)))


def negation_differs(a: Wording, b: Wording) -> bool:
    """Negations are counted if the texts are alike. Otherwise only their presence is compared."""
    if a.negations and b.negations and (_negated_terms(a) ^ _negated_terms(b)) & a.terms & b.terms:
        return True
    ours, theirs = _count_negations(a, b), _count_negations(b, a)
    return ours != theirs if overlap(a, b) >= _SAME_CLAUSES else bool(ours) != bool(theirs)


def same_terms_in_order(a: Wording, b: Wording) -> bool:
    ours, theirs = ([term for term in side.sequence if term in side.terms] for side in (a, b))
    return ours == theirs


def same_relations(a: Wording, b: Wording) -> bool:
    """Some small words can turn a claim, such as "to" and "from", or "all" and "some"."""
    return word_lists.RELATIONS.isdisjoint(set(a.words) ^ set(b.words))


def mostly_same_words(a: Wording, b: Wording) -> bool:
    """Order matters only between texts of nearly the same words. A free rewording reorders as it likes."""
    ours, theirs = set(a.words), set(b.words)
    return a.terms == b.terms or 2 * len(ours & theirs) >= _SAME_CLAUSES * (len(ours) + len(theirs))


def have_antonyms(a: Wording, b: Wording) -> bool:
    ours, theirs = set(a.words) - set(b.words), set(b.words) - set(a.words)
    return _contrast(a, b, word_lists.OPPOSITES) or any(
        not others.isdisjoint(_guess_antonyms(word))
        for words, others in ((ours, theirs), (theirs, ours))
        for word in words
    )


def _both_have_extras(ours: Set[str], theirs: Set[str]) -> bool:
    return bool(ours - theirs and theirs - ours)


def _contrast(a: Wording, b: Wording, table: str) -> bool:
    """Tell whether the texts take unshared words from different parts of one line of the table."""
    ours, theirs = set(a.sequence) - set(b.sequence), set(b.sequence) - set(a.sequence)
    return any(ours & one and theirs & other for line in _parse_table(table) for one, other in permutations(line, 2))


def _guess_antonyms(word: str) -> list[str]:
    """Guess antonyms by form, such as "unsafe" for "safe", and "useless" for "useful"."""
    if len(word) <= 3:
        return []
    result = [prefix + word for prefix in word_lists.OPPOSING_PREFIXES]
    result += [other + word.removeprefix(one) for one, other in word_lists.OPPOSING_STARTS if word.startswith(one)]
    return [*result, word.removesuffix("ful") + "less"]


def _count_negations(text: Wording, other: Wording) -> int:
    """A word such as "avoid" counts only if it denies something that the other text has, and that has no such word."""
    if other.implied_denials or (text.negations and other.negations):
        return text.negations
    return text.negations + sum(term is None or term in other.terms for term in text.implied_denials)


def _negated_terms(text: Wording) -> set[str]:
    """Collect the first term after each negation."""
    result, waiting = set(), False
    for word in text.words:
        if word in word_lists.NEGATIONS:
            waiting = True
        elif waiting and (terms := _terms(word)):
            result.add(terms[0])
            waiting = False
    return result


def _unshared(text: Wording, other: Wording) -> frozenset[str]:
    """Find the terms that the other text lacks, even in a longer or shorter form: "Syria" and "Syrian"."""
    theirs = other.terms - text.terms
    beginnings = {term[:-cut] for term in theirs for cut in (1, 2, 3) if len(term) - cut > 3}
    return frozenset(
        term
        for term in text.terms - other.terms - beginnings
        if not any(len(term) - cut > 3 and term[:-cut] in theirs for cut in (1, 2, 3))
    )


def _plain_number(number: re.Match[str]) -> str:
    return re.sub(r"^(\d+)\.0+$", r"\1", number[0].replace(",", ""))


@lru_cache(maxsize=16_384)
def _terms(word: str) -> tuple[str, ...]:
    return tuple(analyser.terms(word))


@cache
def _parse_table(table: str) -> list[tuple[frozenset[str], ...]]:
    lines = table.replace("\n        ", " ").strip().splitlines()
    return [tuple(frozenset(Wording(side).sequence) for side in line.split("/")) for line in lines]
