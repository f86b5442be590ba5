"""The table of commands. Each module is imported only when used, to keep start-up fast."""

from importlib import import_module

import click

_COMMAND_MODULES = {
    "demo": "demo.story",
    "exec": "exec.command",
    "work": "work.command",
    "remember": "memory",
    "correct": "memory",
    "recall": "memory",
    "related": "memory",
    "retire": "memory",
    "restore": "memory",
    "consolidate": "consolidation",
    "review": "review",
    "accept": "review",
    "keep": "review",
    "merge": "review",
    "grant": "review",
    "decline": "review",
    "search": "search",
    "brief": "brief",
    "rate": "learning",
    "lessons": "learning",
    "learn": "learning",
    "adapters": "learning",
    "check": "repetition",
    "dismiss": "repetition",
    "status": "status",
    "runs": "runs",
    "effects": "effects",
    "events": "trail",
    "approve": "effects",
    "deny": "effects",
    "drop": "effects",
    "resolve": "effects",
    "create": "runs",
    "signal": "runs",
    "cancel": "runs",
    "reopen": "runs",
    "release": "runs",
    "limits": "limits",
    "schedules": "schedules",
    "state": "state",
    "audit": "audit",
    "import": "importing",
    "export": "export",
    "erase": "erasure",
    "prune": "erasure",
    "reindex": "search",
    "mcp": "server",
    "serve": "server",
    "token": "access_tokens",
    "hook": "hook",
}

_EPILOG = """\b
Exit codes:
  0   It is done.
  1   There was an error, which the message explains.
  2   The command line could not be parsed. No JSON is printed.
  75  A live worker has it. Try again later.
  76  A person must decide: an effect is in doubt, or waits for approval.

\b
Environment:
  DECKLOG_URL         The store, by default a file in your data folder.
  DECKLOG_ZONE        The time zone of dates, by default UTC.
  DECKLOG_NOTIFY      Apprise URLs to which `work` and `serve` send alerts.
  DECKLOG_MODEL       The search model: multilingual, a folder, or off.
  DECKLOG_JUDGE       With 1, the same as --judge.
  DECKLOG_LOCK_DIR    A local folder for the lock files of a PostgreSQL store.
  DECKLOG_TRACE_ARGS  With 1, OpenTelemetry spans include arguments.
"""


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_MODULES:
            return None
        members = vars(import_module(f"{__package__}.{_COMMAND_MODULES[cmd_name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)


@click.group("decklog", cls=_LazyGroup, epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="decklog", message="decklog %(version)s")
def cli() -> None:
    """Durable state and scoped memory for AI agents that run unattended.

    Options go after the command's name. Only a command that adds something creates the store that you name. Control
    characters in stored text are shown escaped. With --json, text is exact, times are ISO 8601, and an error is
    printed as {"error": {"code": ..., "message": ...}}.
    """
