"""The commands. A command's module is imported only when it is used, since cron pays for start-up on every run."""

from importlib import import_module

import click

_MODULE_OF = {
    "demo": "demo.story",
    "exec": "exec",
    "remember": "memory",
    "correct": "memory",
    "recall": "memory",
    "retire": "memory",
    "review": "review",
    "search": "history",
    "brief": "brief",
    "check": "said",
    "dismiss": "said",
    "status": "status",
    "runs": "work",
    "events": "work",
    "approve": "decisions",
    "deny": "decisions",
    "drop": "decisions",
    "resolve": "decisions",
    "cancel": "decisions",
    "reopen": "decisions",
    "release": "decisions",
    "state": "state",
    "audit": "audit",
    "import": "importing",
    "export": "exporting",
    "erase": "erasing",
    "prune": "erasing",
    "reindex": "history",
    "mcp": "serving",
    "serve": "serving",
    "token": "token",
    "hook": "hook",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        members = vars(import_module(f"{__package__}.{_MODULE_OF[cmd_name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)


@click.group("decklog", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="decklog", message="decklog %(version)s")
def cli() -> None:
    """Durable state and scoped memory for AI agents that run unattended."""
