"""The brief: what an agent is told before it starts on a task, and what is known to be wrong with that picture."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

from decklog._brief import gaps, knowledge, layout, progress, token_count
from decklog._brief.gaps import Gap
from decklog._brief.layout import Line, Page, Rank, Section, quote
from decklog._brief.news import News
from decklog._core import Core
from decklog._memory import memories, recall
from decklog._memory.memories import Memory
from decklog._runs import records as run_records
from decklog._runs import unfinished
from decklog._search.query import checked_query
from decklog._storage import values
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address
from decklog.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from decklog._search.finder import Results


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
class BriefRequest:
    run: str | None
    budget: int
    needs: Sequence[str]


def compose(
    tx: Transaction, scope: Address, asked: BriefRequest, found: "Results | None", on_disk: Sequence[Gap]
) -> tuple[Brief, list[Memory]]:
    """The brief, and the memories that its text shows. `found` and `on_disk` were worked out before the transaction."""
    run = None if asked.run is None else run_records.TABLE.get(tx, scope, asked.run)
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
    while (needed := token_count.estimate(layout.notice(page.cut, unlisted))) > reserved:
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


_MAX_NEEDS = 1000


def for_scope(core: Core, scope: Address, task: str, *, budget: int, needs: Iterable[str], run: str | None) -> Brief:
    return make(core, scope, task, budget=budget, needs=needs, run=run)[0]


def make(
    core: Core, scope: Address, task: str, *, budget: int, needs: Iterable[str], run: str | None
) -> tuple[Brief, list[Memory]]:
    """The brief, and the memories that its text shows."""
    asked = BriefRequest(
        run=None if run is None else values.name(run, "run's key"),
        budget=values.count(budget, "budget", least=1),
        needs=list(dict.fromkeys(values.names(needs, "needs"))),
    )
    if len(asked.needs) > _MAX_NEEDS:
        raise InvalidInput(f"`needs` names {len(asked.needs):,} keys. Name at most {_MAX_NEEDS:,}.")
    found = _search(core, scope, checked_query(task, "task"))
    on_disk = gaps.changed_files(core, scope)
    return core.database.read(lambda tx: compose(tx, scope, asked, found, on_disk))


def _search(core: Core, scope: Address, task: str) -> "Results | None":
    """NumPy and the model are slow to load, so neither is unless it has something to do."""
    kinds = core.database.read(lambda tx: knowledge.kinds_to_search(tx, scope)) if task else ()
    if not kinds:
        return None
    from decklog._search.finder import Finder, SearchRequest

    request = SearchRequest(task, unasked=True, labels=kinds)
    if kinds == memories.STANDING:  # Only the rules of siblings, which are few. Their words will do.
        return Finder(core.database, None).find(recall.CORPUS, list(scope.visible.values()), request)
    return core.search.find(recall.CORPUS, scope, request)
