"""What every command shares: its common options, the store and scope that they name, and how an error ends it."""

import functools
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
from decklog._storage.scopes import Address

DEFAULT_AGENT = "default"
EXIT_BUSY = 75  # EX_TEMPFAIL, which schedulers read as "try again later".
EXIT_REVIEW = 76

_EXIT_CODES = {
    decklog.Busy.code: EXIT_BUSY,
    decklog.NeedsReview.code: EXIT_REVIEW,
    decklog.ApprovalPending.code: EXIT_REVIEW,
}
_AGENTS_NAMED = 10
_ADVISED_COMMAND = re.compile(r"(?<=: )decklog [a-z]+\b")

reason_option = click.option("--reason", metavar="TEXT", help="Why, for the trail.")


@dataclass(frozen=True)
class Invocation:
    """The common options, as they were given."""

    store: str | None
    json: bool
    agent: str | None
    subject: str | None

    def open(self, *, create: bool = False) -> decklog.Store:
        """The store, until the command ends. One that is named may be mistyped, so only `create` makes it."""
        create = create or (self.store is None and not os.environ.get("DECKLOG_URL"))
        return click.get_current_context().with_resource(decklog.open(self.store, create=create))

    def scope(self, store: decklog.Store, *, quiet_if_first: bool = False) -> decklog.Scope:
        """The scope that is named. Its name may be mistyped, so if the command creates it, it says so at its end.

        With `quiet_if_first` it does not in an empty store, which has no scope that could have been meant instead.
        """
        scope = self.named_scope(store)
        if not is_listed(scope) and not (quiet_if_first and _is_empty(store)):
            click.get_current_context().call_on_close(lambda: _say_if_created(scope))
        return scope

    def scope_to_decide_in(self, store: decklog.Store) -> decklog.Scope:
        """As `scope`, for a person's word to an agent, which is lost if it goes to one that nobody runs."""
        if self.agent is None:
            agents = list(dict.fromkeys(scope.agent_name for scope in store.scopes()))
            if agents and DEFAULT_AGENT not in agents:
                named = ", ".join(map(repr, agents[:_AGENTS_NAMED])) + " and more" * (len(agents) > _AGENTS_NAMED)
                raise decklog.NotFound(
                    f"This store has no agent {DEFAULT_AGENT!r}, so nothing was changed. It has {named}. Name the "
                    "agent with --agent, and its subject, if it has one, with --subject."
                )
        return self.scope(store)

    def covers(self, scope: Address) -> bool:
        """For a command about the whole store, whether --agent and --subject leave this scope in."""
        return self.agent in (None, scope.agent) and self.subject in (None, scope.subject)

    def named_scope(self, store: decklog.Store) -> decklog.Scope:
        agent = store.agent(DEFAULT_AGENT if self.agent is None else self.agent)
        return agent if self.subject is None else agent.subject(self.subject)

    def answer(self, record: object, sentence: str) -> None:
        """Print the record for a program, or the sentence for a person."""
        if self.json:
            render.as_json(record)
        else:
            render.line(sentence)

    def to_paste(self, scope: Address, verb: str, key: str, *options: str) -> str:
        """A command line about `key` that reaches this store and that scope from any folder."""
        flags = [*options, "--agent", scope.agent]
        if scope.subject is not None:
            flags += ["--subject", scope.subject]
        flags += self._store_option()
        words = [*flags, "--", key] if key.startswith("-") else [key, *flags]
        return " ".join(map(render.shell_word, ["decklog", verb, *words]))

    def with_store(self, message: str) -> str:
        """The library's advice, with this store named in each command that it gives."""
        option = [render.shell_word(word) for word in self._store_option()]
        return _ADVISED_COMMAND.sub(lambda found: " ".join([found[0], *option]), message)

    def _store_option(self) -> list[str]:
        if self.store is None:
            return []
        return ["--store", _without_password(self.store) if "://" in self.store else os.path.abspath(self.store)]


def command(
    name: str, *, scoped: bool = True, agent_help: str = f"The agent.  [default: {DEFAULT_AGENT}]", **settings: Any
) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of a function that takes an `Invocation` and then its own parameters."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def invoke(
            store: str | None, json: bool, agent: str | None = None, subject: str | None = None, **own: Any
        ) -> None:
            call = Invocation(store, json, agent, subject)
            voice = _Voice(call)
            logging.getLogger("decklog").handlers = [voice]
            try:
                function(call, **own)
            except decklog.DecklogError as error:
                voice.report(error)
                sys.exit(_EXIT_CODES.get(error.code, 1))
            except KeyboardInterrupt:
                sys.exit(130)

        made: click.Command = click.command(name, **settings)(invoke)
        if scoped:
            made.params += [
                click.Option(["--agent"], metavar="NAME", help=agent_help),
                click.Option(["--subject"], metavar="NAME", help="One customer, user or repository of the agent."),
            ]
        made.params += [
            click.Option(["--store"], metavar="URL", help="A file path or a postgresql:// URL."),
            click.Option(["--json"], is_flag=True, help="Print one JSON document."),
        ]
        return made

    return decorate


def label(scope: decklog.Scope) -> str:
    return scope.agent_name if scope.subject_name is None else f"{scope.agent_name}/{scope.subject_name}"


def is_listed(scope: decklog.Scope) -> bool:
    """Whether the scope holds anything."""
    query = "SELECT 1 FROM decklog_scopes WHERE scope = ?"
    return scope._core.database.read(lambda tx: tx.one(query, scope._address.id)) is not None


def _is_empty(store: decklog.Store) -> bool:
    return store._core.database.read(lambda tx: tx.one("SELECT 1 FROM decklog_scopes LIMIT 1")) is None


def _say_if_created(scope: decklog.Scope) -> None:
    with suppress(decklog.StoreUnavailable):  # The command's own outcome decides its exit code.
        if is_listed(scope):
            notice = f"Created the new scope {label(scope)}. If you meant another, check --agent and --subject."
            render.line(f"decklog: {notice}", err=True)


class _Voice(logging.Handler):
    """Puts the library's warnings and errors on standard error."""

    def __init__(self, call: Invocation) -> None:
        super().__init__(logging.WARNING)
        self._call = call
        self._last = ""

    def emit(self, record: logging.LogRecord) -> None:
        self._say(self._call.with_store(record.getMessage()))

    def report(self, error: decklog.DecklogError) -> None:
        message = self._call.with_store(str(error))
        if not self._last.endswith(message):  # A new doubt is both logged as an alert and raised.
            self._say(message)
        if self._call.json:
            render.as_json({"error": {"code": error.code, "message": message}})

    def _say(self, message: str) -> None:
        self._last = message
        render.paragraph(f"decklog: {message}", err=True)


def _without_password(url: str) -> str:
    from urllib.parse import unquote

    address, _, query = re.sub(r"(://[^:/@]*):[^/]*@", r"\1@", url, count=1).partition("?")
    kept = "&".join(pair for pair in query.split("&") if not unquote(pair.partition("=")[0]).endswith("password"))
    return f"{address}?{kept}" if kept else address
