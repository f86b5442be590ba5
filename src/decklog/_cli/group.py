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


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_MODULES:
            return None
        members = vars(import_module(f"{__package__}.{_COMMAND_MODULES[cmd_name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)


@click.group("decklog", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="decklog", message="decklog %(version)s")
def cli() -> None:
    """Durable state and scoped memory for AI agents that run unattended."""
