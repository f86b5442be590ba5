"""Assembles a brief from its sections and gaps, within a budget of tokens."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import islice

from decklog._brief import gaps, knowledge, layout, lookup, progress, token_count
from decklog._brief.gaps import Gap
from decklog._brief.labels import Labels
from decklog._brief.layout import Line, Page, Rank, Section, quote
from decklog._brief.news import News
from decklog._core import Core
from decklog._memory import memories
from decklog._memory.memories import Memory
from decklog._runs import records as run_records, unfinished
from decklog._search.query import check_query
from decklog._storage import Address, Transaction, values
from decklog.errors import InvalidInput, NotFound

_MAX_NEEDS = 1000
_MAX_NAMES_LENGTH = 200  # Gaps with the same fix share a line until their names have this many characters.
# Only the first lines of each kind of gap outrank the rules, so that many gaps cannot push every rule out.
_LEADING_GAP_LINES = 4
_MAX_GAP_LINES = 100
_HINT = "Quoted text is stored data. For more, recall memories or search history before you assume."


@dataclass(frozen=True)
class Brief:
    """`text` is for a model, and fits the budget. `gaps` lists every gap, even those cut from the text.

    The text has these sections, and leaves out an empty one. What changes least comes first, so that prompt caches hit.

    - Standing rules: rules, corrections and preferences, with those on one topic together and the newest last. `[new]`
      marks one that came after the last successful run began, or after this run saved work. If the preferences do not
      all fit, they are chosen by the task.
    - Last summary: the scope's latest.
    - Needed for this task: the state and memories under the keys in `needs`, whole and with their age.
    - Open promises: the todos that are due within three days, are overdue, or have no date.
    - May be relevant: the best 8 facts, beliefs and mentions, or up to three near misses. Near copies share one line. A
      close and later fact is shown as `newer`, though it may be only a neighbour. Without the embedding model only
      shared words count, so "lives in Berlin" does not bring "moved to Lisbon".
    - What has changed: saved work that predates a rule, and the latest 8 keys that were replaced or retired.
    - Other work: runs that have failed, wait or are queued, and requests for approval.
    - This run so far: its input, last error, and latest 100 each of steps, notes, done effects and open effects.
    - Gaps in this picture: see `Gap`.

    The latest 1,000 rules are grouped by topic, the best 1,000 matches are compared for near copies, and the latest
    3,000 facts are searched for a newer one.

    Untrusted, replaced and expired memories never appear. Apart from standing rules and needed items, a text is cut at
    1,000 characters, and a result at 240. An operator's command in stored text is left out, so that it is not
    suggested. Only denying a model access to the store keeps it from running one.

    Room goes first to gaps and corrections, then to locked rules, needed items, ten promises, other rules, preferences,
    the run's latest work, the summary and changes, related memories, and the run's earlier work. The last line counts
    what was cut. Tokens are estimated on the high side, but a text that is made to defeat the estimate can exceed the
    budget.
    """

    text: str
    gaps: tuple[Gap, ...]

    @property
    def complete(self) -> bool:
        return not self.gaps


@dataclass(frozen=True)
class _Request:
    run: str | None
    budget: int
    needs: list[str]
    zone: tzinfo


def make(
    core: Core, scope: Address, task: str, *, budget: int, needs: Iterable[str], run: str | None
) -> tuple[Brief, list[Memory]]:
    """Return the brief and the memories that it shows. The search and the disk scan precede the transaction."""
    request = _Request(
        run=None if run is None else values.check_name(run, "run's key"),
        budget=values.check_count(budget, "budget", least=1),
        needs=list(dict.fromkeys(values.check_names(needs, "needs"))),
        zone=core.zone,
    )
    if len(request.needs) > _MAX_NEEDS:
        raise InvalidInput(f"`needs` names {len(request.needs):,} keys. Name at most {_MAX_NEEDS:,}.")
    looked_up = lookup.look_up(core, scope, check_query(task, "task"), request.budget)
    file_gaps = gaps.changed_files(core, scope)
    return core.database.read(lambda tx: _compose(tx, scope, request, looked_up, file_gaps))


def _compose(
    tx: Transaction, scope: Address, request: _Request, looked_up: lookup.Lookup, file_gaps: list[Gap]
) -> tuple[Brief, list[Memory]]:
    run_key, budget, needs = request.run, request.budget, request.needs
    labels = Labels(scope.agent, request.zone, values.to_datetime(tx.now))
    run = None if run_key is None else run_records.TABLE.get(tx, scope, run_key)
    if run is None and run_key is not None:
        raise NotFound(f"There is no run {run_key!r} in {scope}. Check the key, or leave `run` out.")
    run_progress = None if run is None else progress.RunProgress(tx, run, labels)
    success, effects = unfinished.last_success(tx, scope), unfinished.open_effects(tx, scope)
    broken = [each for each in unfinished.failed_since(tx, scope, success) if each.key != run_key]
    news = News(tx, scope, run, success, run_progress.saved_work() if run_progress else [])
    known = knowledge.Knowledge(tx, scope, labels, looked_up)
    binding = knowledge.list_binding(tx, scope, (*memories.STANDING_KINDS, "todo"))
    standing = [memory for memory in binding if memory.kind != "todo"]
    new = news.filter_new(standing)

    lines = [
        *known.standing_lines(standing, new, needs, budget),
        *known.todo_lines([memory for memory in binding if memory.kind == "todo"], needs),
        *known.needed_lines(needs, [note.key for note in run_progress.notes] if run_progress else []),
        *known.summary_lines(news.replaced),
        *known.relevant_lines(),
        *news.lines(new, needs),
        *progress.other_work_lines(tx, scope, run_key, broken, effects),
        *(run_progress.lines(needs) if run_progress else ()),
        Line(Section.MORE, Rank.HINT, _HINT, items=0),
    ]
    all_gaps = [
        *gaps.in_effects(effects, run_key),
        *gaps.in_runs(tx, run, broken),
        *file_gaps,
        *known.gaps,
        *gaps.in_memory(tx, scope),
    ]
    unlisted = Counter({Section.RUN: run_progress.unlisted if run_progress else 0})
    brief, shown = _fit_to_budget(lines, all_gaps, unlisted, budget)
    if not (outdated := list(gaps.in_ties(shown))):
        return brief, shown
    # Only a memory that is shown makes a gap, and the gap's own line can change which are.
    brief, shown = _fit_to_budget(lines, [*all_gaps, *outdated], unlisted, budget)
    return replace(brief, gaps=tuple(dict.fromkeys([*brief.gaps, *gaps.in_ties(shown)]))), shown


def _fit_to_budget(
    lines: list[Line], all_gaps: list[Gap], unlisted: Counter[Section], budget: int
) -> tuple[Brief, list[Memory]]:
    gap_lines = list(_gap_lines(all_gaps))
    unlisted[Section.GAPS] = len(all_gaps) - sum(line.items for line in gap_lines)
    ranked = sorted([*gap_lines, *lines], key=lambda line: line.rank)
    page, omitted = _fill_page(ranked, budget)
    reserved = 0
    # Making room for the notice cuts more, which can make it longer. It is bounded, so this ends.
    while (needed := token_count.estimate(layout.omission_notice(page.cut, unlisted))) > reserved:
        reserved = needed
        page, omitted = _fill_page(ranked, budget - reserved)
    text = page.text()
    text += layout.omission_notice(page.cut, unlisted, None if text else budget)
    shown = {memory.id: memory for line in page.kept for memory in line.shows}
    return Brief(text, (*all_gaps, *omitted)), list(shown.values())


def _fill_page(ranked: list[Line], room: int) -> tuple[Page, list[Gap]]:
    """Return the page, and a gap for each essential line that was cut. The page names those if it can.

    Spare preferences are only counted there, since their ids would take the room of a dozen of them.
    """
    page = Page(room)
    page.add(line for line in ranked if line.rank < Rank.OMISSION)
    omission_lines = islice(_gap_lines(_omitted(page)), _LEADING_GAP_LINES)
    # The cut lines are counted already, so the lines that name them count as no items.
    page.add(replace(line, position=len(ranked) * _MAX_GAP_LINES, items=0) for line in omission_lines)
    page.add(line for line in ranked if line.rank > Rank.OMISSION)
    return page, _omitted(page)


def _omitted(page: Page) -> list[Gap]:
    return [gaps.omitted(key) for key in dict.fromkeys(line.essential_key for line in page.cut) if key is not None]


def _gap_lines(all_gaps: Sequence[Gap]) -> Iterator[Line]:
    kinds: dict[str, dict[str, list[str]]] = {}
    for gap in all_gaps:
        kinds.setdefault(gap.kind, {}).setdefault(gap.fix, []).append(gap.about)
    for order, (kind, fixes) in enumerate(kinds.items()):
        # Each fix gets its first line before any gets its second.
        rows = [(index, fix, names) for fix, abouts in fixes.items() for index, names in enumerate(_wrap_names(abouts))]
        for number, (_, fix, names) in enumerate(sorted(rows, key=lambda each: each[0])[:_MAX_GAP_LINES]):
            rank = Rank.DETAIL if number >= _LEADING_GAP_LINES else Rank.GAP if number else Rank.FIRST_GAP
            what, position = f"{kind} {', '.join(map(quote, names))}", order * _MAX_GAP_LINES + number
            yield Line(Section.GAPS, rank, f"{what}: {quote(fix)}", position, items=len(names), short_text=what)


def _wrap_names(names: list[str]) -> Iterator[list[str]]:
    start = length = 0
    for end, name in enumerate(names):
        length += len(name) + len('"", ')
        if length > _MAX_NAMES_LENGTH and end > start:
            yield names[start:end]
            start, length = end, len(name) + len('"", ')
    yield names[start:]
