"""Compares word order, since "Ana pays Bo" and "Bo pays Ana" have almost the same embedding."""

from difflib import SequenceMatcher
from itertools import combinations, pairwise
from typing import NamedTuple

from decklog._repetition.wording import Wording

_MAX_WORDS = 120  # Aligning is quadratic. Longer texts are compared sentence by sentence anyway.
_PASSIVE_REACH = 5  # A verb and a short phrase fit between "was" and "by".
_CONJUNCTIONS = (["and"], ["or"], ["nor"])
_PREPOSITIONS = frozenset("in on at by for with from to into after before during since until between".split())


class Reordering(NamedTuple):
    moves: int
    """This counts moved runs of terms, unless the moves change no roles, as in "B and A" for "A and B"."""
    swaps: int
    """This counts how many of three tests find that terms have swapped roles."""


class _Run(NamedTuple):
    """The terms of a run are consecutive in both texts."""

    start: int
    end: int
    other_start: int
    other_end: int
    other_rank: int


def compare(a: Wording, b: Wording) -> Reordering:
    theirs = b.sequence[:_MAX_WORDS]
    ours = _with_parallel_phrases_ordered(a.sequence[:_MAX_WORDS], theirs)
    runs = _runs(ours, theirs, a.terms)
    other_voice = _is_passive(ours) != _is_passive(theirs)
    if len(runs) <= 1:  # Only the voice can differ, as in "Ana paid Bo" and "Ana was paid by Bo".
        return Reordering(0, 2 * (other_voice and a.terms == b.terms))
    if _reorders_a_list(a, b, runs) or _exchanges_two_phrases(ours, theirs, runs):
        return Reordering(0, 0)
    pivots = _pivots(ours, theirs, runs)
    if other_voice or (pivots and all(pivot in _CONJUNCTIONS for pivot in pivots)):
        is_plain = len(runs) <= 3 or (not other_voice and len(_displaced(runs)) == 2)  # Such as "B and A".
        return Reordering(max(0, _count_moves(runs) - 2) + (not is_plain), 0)
    slots = _refilled_slots(ours, theirs, a.terms | b.terms)
    swaps = bool(pivots) + (2 in slots) + _swap_neighbours(ours, theirs, a.terms)
    if slots:
        return Reordering(_count_moves(runs), swaps)
    if swaps <= 1 and _only_harmless_moves(ours, theirs, runs, a, b):
        return Reordering(0, 0)
    return Reordering(_count_moves(runs) if len(runs) > 2 else 0, swaps)


def _with_parallel_phrases_ordered(ours: list[str], theirs: list[str]) -> list[str]:
    """Put "unit tests and load tests" in the other text's order. The repeated word would pass for a pivot."""
    ours, other_text = list(ours), f" {' '.join(theirs)} "
    for at in (at for at, word in enumerate(ours) if [word] in _CONJUNCTIONS and 2 <= at < len(ours) - 2):
        first, second = ours[at - 2 : at], ours[at + 1 : at + 3]
        exchanged = [*second, ours[at], *first]
        if first[-1] == second[-1] and f" {' '.join(exchanged)} " in other_text:
            ours[at - 2 : at + 3] = exchanged
    return ours


def _reorders_a_list(a: Wording, b: Wording, runs: list[_Run]) -> bool:
    """An example is "Ana, Bo and Cy" for "Cy, Ana and Bo"."""
    items = _displaced(runs)
    ours, theirs = [(run.start, run.end) for run in items], sorted((run.other_start, run.other_end) for run in items)
    is_joined = any([word] in _CONJUNCTIONS for word in a.sequence[ours[0][0] :] + b.sequence[theirs[0][0] :])
    return len(items) > 2 and is_joined and _is_a_list(a, ours) and _is_a_list(b, theirs)


def _is_a_list(text: Wording, items: list[tuple[int, int]]) -> bool:
    gaps = [(text.sequence[end - 1], text.sequence[end:start]) for (_, end), (start, _) in pairwise(items)]
    return all(gap in _CONJUNCTIONS if gap else last in text.before_commas for last, gap in gaps)


def _exchanges_two_phrases(ours: list[str], theirs: list[str], runs: list[_Run]) -> bool:
    """An example is "in Oslo in 1932" for "in 1932 in Oslo"."""
    moved = _displaced(runs)
    if len(moved) != 2 or not all(_keeps_preposition(ours, theirs, run) for run in moved):
        return False
    first, second = moved
    return second.start - first.end == first.other_start - second.other_end == 1


def _displaced(runs: list[_Run]) -> list[_Run]:
    """Return the runs from the first that is out of its place to the last."""
    places = [place for place, run in enumerate(runs) if run.other_rank != place]
    return runs[places[0] : places[-1] + 1]


def _keeps_preposition(ours: list[str], theirs: list[str], run: _Run) -> bool:
    if not (run.start and run.other_start):
        return False
    return ours[run.start - 1] in _PREPOSITIONS and ours[run.start - 1] == theirs[run.other_start - 1]


def _only_harmless_moves(ours: list[str], theirs: list[str], runs: list[_Run], a: Wording, b: Wording) -> bool:
    """Neighbours that no comma parts may trade places, and one phrase may go anywhere with its preposition."""
    flipped = {
        min(first, second, key=lambda run: run.end - run.start)
        for first, second in pairwise(runs)
        if first.other_rank == second.other_rank + 1
        and _joins_equals(ours[first.end : second.start], theirs[second.other_end : first.other_start])
        and ours[first.end - 1] not in a.before_commas
        and theirs[second.other_end - 1] not in b.before_commas
    }
    phrases = [run for run in _displaced(runs) if _keeps_preposition(ours, theirs, run)]
    if len({ours[run.start - 1] for run in phrases}) < len(phrases):  # "By Ana" and "by Bo" may have traded verbs.
        phrases = []
    orders = ([run.other_rank for run in runs if run not in flipped and run != phrase] for phrase in (None, *phrases))
    return any(ranks == sorted(ranks) for ranks in orders)


def _joins_equals(ours: list[str], theirs: list[str]) -> bool:
    """The small words between two runs allow either order in "5 May", "the district of Siwan" and "A and B"."""
    return sorted([ours, theirs]) in ([[], []], [[], ["of"]], [["of"], ["s"]]) or (
        ours == theirs and ours in _CONJUNCTIONS
    )


def _count_moves(runs: list[_Run]) -> int:
    """Count the runs outside the longest chain that is in order in both texts."""
    chains: list[int] = []
    for run in runs:
        before = [length for length, other in zip(chains, runs, strict=False) if other.other_rank < run.other_rank]
        chains.append(1 + max(before, default=0))
    return len(runs) - max(chains)


def _is_passive(words: list[str]) -> bool:
    return any(
        word == "by"
        and not {"is", "are", "was", "were", "be", "been"}.isdisjoint(words[max(0, at - _PASSIVE_REACH) : at])
        for at, word in enumerate(words)
    )


def _runs(ours: list[str], theirs: list[str], terms: frozenset[str]) -> list[_Run]:
    partners = sorted(pair for pair in _align(ours, theirs).items() if ours[pair[0]] in terms)
    rank = {position: number for number, position in enumerate(sorted(position for _, position in partners))}
    groups: list[list[tuple[int, int]]] = []
    for pair in partners:
        if groups and rank[pair[1]] == rank[groups[-1][-1][1]] + 1:
            groups[-1].append(pair)
        else:
            groups.append([pair])
    order = sorted(group[0][1] for group in groups)
    return [_Run(g[0][0], g[-1][0] + 1, g[0][1], g[-1][1] + 1, order.index(g[0][1])) for g in groups]


def _align(ours: list[str], theirs: list[str]) -> dict[int, int]:
    """Map each word to its position in the other text, matching the longest common stretches first."""
    positions: dict[str, list[int]] = {}
    for at, word in enumerate(theirs):
        positions.setdefault(word, []).append(at)
    lengths: dict[tuple[int, int], int] = {}
    for i in reversed(range(len(ours))):
        for j in positions.get(ours[i], ()):
            lengths[i, j] = lengths.pop((i + 1, j + 1), 0) + 1
    result: dict[int, int] = {}
    taken: set[int] = set()
    for (i, j), length in sorted(lengths.items(), key=lambda each: (-each[1], abs(each[0][0] - each[0][1]), each[0])):
        for step in range(length):
            if i + step not in result and j + step not in taken:
                result[i + step] = j + step
                taken.add(j + step)
    return result


def _pivots(ours: list[str], theirs: list[str], runs: list[_Run]) -> list[list[str]]:
    """Find the words that stayed put while their neighbours changed sides."""
    result = [
        ours[middle.start : middle.end]
        for at, middle in enumerate(runs)
        if any(run.other_rank > middle.other_rank for run in runs[:at])
        and any(run.other_rank < middle.other_rank for run in runs[at + 1 :])
    ]
    for first, second in pairwise(runs):
        small_words = ours[first.end : second.start]
        changed_sides = first.other_rank == second.other_rank + 1
        if changed_sides and small_words and small_words == theirs[second.other_end : first.other_start]:
            result.append(small_words)
    return result


def _refilled_slots(ours: list[str], theirs: list[str], terms: frozenset[str]) -> set[int]:
    """Find where a term that moved took the place of another. Give 2 if that one moved too, else 1."""
    opcodes = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    changes = [(terms & {*ours[i:j]}, terms & {*theirs[k:m]}) for kind, i, j, k, m in opcodes if kind != "equal"]
    moved = set().union(*(removed for removed, _ in changes)) & set().union(*(added for _, added in changes))
    return {bool(moved & removed) + bool(moved & added) for removed, added in changes if removed and added} - {0}


def _swap_neighbours(ours: list[str], theirs: list[str], terms: frozenset[str]) -> bool:
    """Tell whether two terms changed order, and each took the other's neighbour on one side."""
    ours, theirs = ["", *ours, ""], ["", *theirs, ""]
    once = [term for term in terms if ours.count(term) == theirs.count(term) == 1]
    return any(
        ours[i + side] == theirs[m + side] and ours[k + side] == theirs[j + side]
        for (i, j), (k, m) in combinations(sorted((ours.index(term), theirs.index(term)) for term in once), 2)
        if j > m and k > i + 1 and not (k - i < 6 and any([word] in _CONJUNCTIONS for word in ours[i:k]))
        for side in (-1, 1)
    )
