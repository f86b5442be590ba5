"""What `runs`, `effects` and `events` share: filters by date, and one list for all of an agent's subjects."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, label, limit_option, note_on_unknown_agent, scope_exists, zone_option
from decklog._search import periods
from decklog._storage import Listing


def extent_options(only: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """`only` begins the help of the dates, and says which time they go by."""
    options = [
        click.option("--since", metavar="TIME", help=f"{only} from then on, as in 2026-03-01, yesterday or 12h."),
        click.option("--until", metavar="TIME", help=f"{only} up to then, or to the end of that day."),
        click.option("--on", metavar="DAY", help="Both --since and --until, as in yesterday or 'last week'."),
        zone_option,
        click.option("--all-subjects", is_flag=True, help="Cover the agent and all its subjects."),
        limit_option(50, "Show the newest N."),
    ]

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def with_period(call: Invocation, on: str | None, **given: Any) -> None:
            if on is not None:
                if (given["since"], given["until"]) != (None, None):
                    raise decklog.InvalidInput("Say when: pass either --on, or --since and --until, not both.")
                if periods.duration_in(on.lower()) is not None:
                    raise decklog.InvalidInput(f"--on takes a day, a week or a month. Write: --since {on!r}")
                given |= {"since": on, "until": on}
            function(call, **given)

        decorated: Callable[..., None] = with_period
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


class ScopeList:
    """Opens the scope that a list is about, and prints the list. `name` is what it lists, in the plural."""

    def __init__(self, call: Invocation, name: str, zone: str | None, all_subjects: bool) -> None:
        if all_subjects and call.subject is not None:
            raise decklog.InvalidInput("Say whose to list: pass either --subject NAME or --all-subjects, not both.")
        self._call = call
        self._name = name
        self._all_subjects = all_subjects
        self._store = call.open(zone=zone)
        self.scope = call.scope(self._store)
        self.zone = self.scope._core.zone

    def print(self, found: Listing[Any], header: list[str], rows: Iterable[Sequence[object]]) -> None:
        """`rows` has a row for each record, and is read only for a table."""
        if self._call.json:
            render.print_json({self._name: found, "omitted": found.omitted})
            return
        if found and self._all_subjects:
            with_subjects = ((record.subject, *row) for record, row in zip(found, rows, strict=True))
            render.table(["SUBJECT", *header], with_subjects, self.zone)
        elif found:
            render.table(header, rows, self.zone)
        elif not found.omitted:
            place = f"{label(self.scope)}{' or its subjects' * self._all_subjects}"
            known = note_on_unknown_agent(self._store, self.scope.agent_name)
            advice = " Choose a scope with --agent and --subject." * bool(known or not scope_exists(self.scope))
            render.line(f"No {self._name} found in {place}.{known}{advice}", err=True)
        render.note_omitted(found.omitted)
        if not self._all_subjects and self._call.subject is None and self.scope.subjects(limit=1):
            render.line(f"Add --all-subjects for the {self._name} of this agent's subjects too.", err=True)
