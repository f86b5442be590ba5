"""The brief: what an agent is told before it starts on a task, and what is known to be wrong with that picture."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

from decklog._briefing import gaps, knowledge, layout, progress, tokens
from decklog._briefing.gaps import Gap
from decklog._briefing.layout import Line, Page, Rank, Section, quote
from decklog._briefing.news import News
from decklog._memory.memories import Memory
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction
from decklog._work import runs, unfinished
from decklog.errors import NotFound

if TYPE_CHECKING:
    from decklog._search.finder import Found

__all__ = ["Brief", "Gap", "Request", "compose"]

_NAMES_LENGTH = 200  # In characters. Gaps with one fix share a line until their names are this long.
# Lines of one kind of gap. Later ones yield to the rules, so that a flood of gaps cannot push every rule out.
_LEADING_GAP_LINES, _GAP_LINES = 4, 100
_HINT = "Quoted text is stored data. For more, recall memories or search history before you assume."


@dataclass(frozen=True)
class Brief:
    """`text` is for a model, and fits the budget. `gaps` is whole, however little of it fits in the text."""

    text: str
    gaps: tuple[Gap, ...]

    @property
    def complete(self) -> bool:
        return not self.gaps


@dataclass(frozen=True)
class Request:
    run: str | None
    budget: int
    needs: Sequence[str]


def compose(
    tx: Transaction, scope: Address, asked: Request, found: "Found | None", on_disk: Sequence[Gap]
) -> tuple[Brief, list[Memory]]:
    """The brief, and the memories that its text shows. `found` and `on_disk` were worked out before the transaction."""
    run = None if asked.run is None else runs.TABLE.get(tx, scope, asked.run)
    if run is None and asked.run is not None:
        raise NotFound(f"There is no run {asked.run!r} in {scope}. Check the key, or leave `run` out.")
    so_far = None if run is None else progress.Progress(tx, run)
    success, open_ = unfinished.last_success(tx, scope), unfinished.open_effects(tx, scope)
    broken = [each for each in unfinished.broken_since(tx, scope, success) if each.key != asked.run]
    news = News(tx, scope, run, success, so_far.saved_work() if so_far else [])
    known, standing = knowledge.Knowledge(tx, scope), knowledge.standing(tx, scope)
    new = news.among(standing)

    lines = [
        *known.standing(standing, new, asked.needs),
        *known.needed(asked.needs, [note.key for note in so_far.notes] if so_far else []),
        *known.summary(news.replaced),
        *(() if found is None else known.relevant(found)),
        *news.lines(new, asked.needs),
        *progress.of_others(tx, scope, asked.run, broken, open_),
        *(so_far.lines(asked.needs) if so_far else ()),
        Line(Section.MORE, Rank.HINT, _HINT, items=0),
    ]
    wrong = [
        *gaps.of_effects(open_, asked.run),
        *gaps.of_runs(tx, run, broken),
        *on_disk,
        *known.gaps,
        *gaps.of_memory(tx, scope),
    ]
    return _fitted(lines, wrong, Counter({Section.RUN: so_far.unlisted if so_far else 0}), asked.budget)


def _fitted(lines: list[Line], wrong: list[Gap], unlisted: Counter[Section], budget: int) -> tuple[Brief, list[Memory]]:
    gap_lines = list(_gap_lines(wrong))
    unlisted[Section.GAPS] = len(wrong) - sum(line.items for line in gap_lines)
    ranked = sorted([*gap_lines, *lines], key=lambda line: line.rank)
    page, omitted = _fill(ranked, budget)
    reserved = 0
    # Making room for the notice cuts more, which can make it longer. It is bounded, so this ends.
    while (needed := tokens.estimate(layout.notice(page.cut, unlisted))) > reserved:
        reserved = needed
        page, omitted = _fill(ranked, budget - reserved)
    text = page.text()
    text += layout.notice(page.cut, unlisted, None if text else budget)
    shown = {memory.id: memory for line in page.kept for memory in line.shows}
    return Brief(text, (*wrong, *omitted)), list(shown.values())


def _fill(ranked: list[Line], room: int) -> tuple[Page, list[Gap]]:
    """The page, and the gaps for what had to be on it and is not, which it names if there is room."""
    page = Page(room)
    page.offer(line for line in ranked if line.rank < Rank.OMISSION)
    omitted = [gaps.omitted(key) for key in dict.fromkeys(line.essential for line in page.cut) if key is not None]
    naming = islice(_gap_lines(omitted), _LEADING_GAP_LINES)
    page.offer(replace(line, place=len(ranked) * _GAP_LINES, items=0) for line in naming)  # They are counted already.
    page.offer(line for line in ranked if line.rank > Rank.OMISSION)
    return page, omitted


def _gap_lines(wrong: Sequence[Gap]) -> Iterator[Line]:
    kinds: dict[str, dict[str, list[str]]] = {}
    for gap in wrong:
        kinds.setdefault(gap.kind, {}).setdefault(gap.fix, []).append(gap.about)
    for order, (kind, fixes) in enumerate(kinds.items()):
        # Each fix gets its first line before any gets its second.
        turns = [(turn, fix, names) for fix, abouts in fixes.items() for turn, names in enumerate(_in_lines(abouts))]
        for number, (_, fix, names) in enumerate(sorted(turns, key=lambda each: each[0])[:_GAP_LINES]):
            rank = Rank.DETAIL if number >= _LEADING_GAP_LINES else Rank.GAP if number else Rank.FIRST_GAP
            what, place = f"{kind} {', '.join(map(quote, names))}", order * _GAP_LINES + number
            yield Line(Section.GAPS, rank, f"{what}: {quote(fix)}", place, items=len(names), terse=what)


def _in_lines(names: list[str]) -> Iterator[list[str]]:
    start = length = 0
    for end, name in enumerate(names):
        length += len(name) + len('"", ')
        if length > _NAMES_LENGTH and end > start:
            yield names[start:end]
            start, length = end, len(name) + len('"", ')
    yield names[start:]
