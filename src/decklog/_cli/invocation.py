"""What every command shares: the common options, opening the store and scope, and reporting errors."""

import functools
import json
import logging
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import click

import decklog
from decklog._cli import render
from decklog._storage import Address, scopes
from decklog._storage.database import without_password

DEFAULT_AGENT = "default"
EXIT_BUSY = 75  # EX_TEMPFAIL, which schedulers read as "try again later".
EXIT_REVIEW = 76

_EXIT_CODES = {
    decklog.Busy.code: EXIT_BUSY,
    decklog.NeedsReview.code: EXIT_REVIEW,
    decklog.ApprovalPending.code: EXIT_REVIEW,
}
_MAX_AGENTS_SHOWN = 10
_ADVISED_COMMAND = re.compile(r"(?<=: )decklog [a-z]+\b")

reason_option = click.option("--reason", metavar="TEXT", help="Why, for the trail.")
judge_option = click.option(
    "--judge",
    is_flag=True,
    envvar="DECKLOG_JUDGE",
    help="Let a local model judge whether close texts make the same point. It needs the extra `judge`. "
    "DECKLOG_JUDGE=1 does the same.",
)
zone_option = click.option(
    "--zone",
    metavar="NAME",
    help="The time zone whose days a query and a bare date mean, such as Asia/Tokyo.  [default: $DECKLOG_ZONE or UTC]",
)


@dataclass(frozen=True)
class Invocation:
    """The options that every command takes."""

    store: str | None
    json: bool
    agent: str | None
    subject: str | None

    @property
    def is_narrowed(self) -> bool:
        return self.agent is not None or self.subject is not None

    def open(self, *, create: bool = False, zone: str | None = None, judge: bool = False) -> decklog.Store:
        """Open the store until the command ends. A named store may be mistyped, so only `create` makes it."""
        create = create or (self.store is None and not os.environ.get("DECKLOG_URL"))
        store = decklog.open(self.store, create=create, zone=zone, judge=load_judge(judge))
        return click.get_current_context().with_resource(store)

    def scope(self, store: decklog.Store, *, quiet_if_first: bool = False) -> decklog.Scope:
        """Return the named scope, and warn at the end if the command created it, since it may be mistyped.

        `quiet_if_first` omits the warning in an empty store, where no other scope could have been meant.
        """
        scope = self.named_scope(store)
        if not scope_exists(scope) and not (quiet_if_first and _is_empty(store)):
            click.get_current_context().call_on_close(lambda: _warn_if_created(scope))
        return scope

    def scope_for_decision(self, store: decklog.Store) -> decklog.Scope:
        """Return the scope, but refuse an unused default agent, where a person's decision would be lost."""
        if self.agent is None and (named := _agents_instead_of(store, DEFAULT_AGENT)):
            raise decklog.NotFound(
                f"This store has no agent {DEFAULT_AGENT!r}, so nothing was changed. It has {named}. Name the "
                "agent with --agent, and its subject, if it has one, with --subject."
            )
        return self.scope(store)

    def covers(self, scope: Address) -> bool:
        """Whether --agent and --subject select this scope."""
        return self.agent in (None, scope.agent) and self.subject in (None, scope.subject)

    def named_scope(self, store: decklog.Store) -> decklog.Scope:
        agent = store.agent(DEFAULT_AGENT if self.agent is None else self.agent)
        return agent if self.subject is None else agent.subject(self.subject)

    def output(self, record: object, sentence: str) -> None:
        """Print the record for a program, or the sentence for a person."""
        if self.json:
            render.print_json(record)
        else:
            render.line(sentence)

    def command_line(self, scope: Address, verb: str, key: str, *options: str) -> str:
        """Build a command about `key` that reaches this store and scope from any folder."""
        words = scopes.command_words(verb, key, [*options, *scope.flags, *self._store_option()])
        return " ".join(map(render.shell_quote, words))

    def scoped_command(self, scope: Address, *words: str) -> str:
        """Build a command that reaches this store and scope, of words that cannot be taken for flags by mistake."""
        return " ".join(map(render.shell_quote, ["decklog", *words, *scope.flags, *self._store_option()]))

    def with_store(self, message: str) -> str:
        """Add --store to each command that the message advises."""
        option = [render.shell_quote(word) for word in self._store_option()]
        return _ADVISED_COMMAND.sub(lambda found: " ".join([found[0], *option]), message)

    def _store_option(self) -> list[str]:
        if self.store is None:
            return []
        return ["--store", without_password(self.store) if "://" in self.store else os.path.abspath(self.store)]


def limit_option(default: int, help: str = "The most to show.") -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--limit", type=int, default=default, show_default=True, metavar="N", help=help)


def command(
    name: str, *, scoped: bool = True, agent_help: str = f"The agent.  [default: {DEFAULT_AGENT}]", **settings: Any
) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of a function that takes an `Invocation` and then its own parameters."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def invoke(store: str | None, json: bool, **options: Any) -> None:
            call = Invocation(store, json, options.pop("agent", None), options.pop("subject", None))
            handler = _StderrHandler(call)
            logging.getLogger("decklog").handlers = [handler]
            try:
                function(call, **options)
            except decklog.DecklogError as error:
                handler.report(error)
                sys.exit(_EXIT_CODES.get(error.code, 1))
            except KeyboardInterrupt:
                sys.exit(130)

        built: click.Command = click.command(name, **settings)(invoke)
        if scoped:
            built.params += [
                click.Option(["--agent"], metavar="NAME", help=agent_help),
                click.Option(["--subject"], metavar="NAME", help="One customer, user or repository of the agent."),
            ]
        built.params += [
            click.Option(["--store"], metavar="URL", help="A file path or a postgresql:// URL."),
            click.Option(["--json"], is_flag=True, help="Print one JSON document."),
        ]
        return built

    return decorate


def load_judge(wanted: bool) -> Callable[[str, str], float] | None:
    """The model loads at once, so a missing extra stops a command before it has opened the store."""
    return decklog.EntailmentJudge() if wanted else None


def parse_json(text: str | None, option: str) -> object:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise decklog.InvalidInput(f"""{option} is not JSON ({error}). Write text as '"text"'.""") from None


def label(scope: decklog.Scope) -> str:
    return str(scope._address)


def note_on_unknown_agent(store: decklog.Store, agent: str) -> str:
    """What follows "nothing was found" if the store has only other agents. Otherwise the text is empty."""
    others = _agents_instead_of(store, agent)
    return f" This store has no such agent. It has {others}." if others else ""


def _agents_instead_of(store: decklog.Store, agent: str) -> str:
    """Name the store's agents if this one is not among them. Otherwise the text is empty."""
    agents = list(dict.fromkeys(scope.agent_name for scope in store.scopes()))
    more = " and more" if len(agents) > _MAX_AGENTS_SHOWN else ""
    return "" if agent in agents else ", ".join(map(repr, agents[:_MAX_AGENTS_SHOWN])) + more


def scope_exists(scope: decklog.Scope) -> bool:
    return scope._core.database.read(lambda tx: scopes.is_registered(tx, scope._address))


def _is_empty(store: decklog.Store) -> bool:
    return store._core.database.read(lambda tx: tx.one("SELECT 1 FROM decklog_scopes LIMIT 1")) is None


def _warn_if_created(scope: decklog.Scope) -> None:
    with suppress(decklog.StoreUnavailable):  # The command's own outcome decides its exit code.
        if scope_exists(scope):
            render.warn(f"Created the new scope {label(scope)}. If you meant another, check --agent and --subject.")


class _StderrHandler(logging.Handler):
    """Prints the library's warnings and errors on standard error."""

    def __init__(self, call: Invocation) -> None:
        super().__init__(logging.WARNING)
        self._call = call
        self._last_message = ""

    def emit(self, record: logging.LogRecord) -> None:
        self._print(self._call.with_store(record.getMessage()))

    def report(self, error: decklog.DecklogError) -> None:
        message = self._call.with_store(str(error))
        if not self._last_message.endswith(message):  # An effect that becomes unknown is both logged and raised.
            self._print(message)
        if self._call.json:
            render.print_json({"error": {"code": error.code, "message": message}})

    def _print(self, message: str) -> None:
        self._last_message = message
        render.paragraph(f"decklog: {message}", err=True)


class TimedLogHandler(logging.Handler):
    """A server or a worker keeps running after an error, so each line has its time and any traceback."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # The work goes on when whoever read its log has gone.
            (render.paragraph if record.exc_info else render.line)(self.format(record), err=True)
