"""The command that sets, lists and removes limits."""

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label, reason_option
from decklog._limits import ledger, overview
from decklog._search import periods
from decklog._storage import Address

_USAGE = "Write `limits set NAME AMOUNT --per DURATION`, `limits remove NAME` or `limits list [NAME]`."


# A negative amount is no unknown option, and gets an error that says what is wrong with it.
@command(
    "limits", agent_help="The agent. A list covers all unless given.", context_settings={"ignore_unknown_options": True}
)
@click.argument("action", type=click.Choice(["list", "set", "remove"]), default="list")
@click.argument("name", required=False)
@click.argument("amount", required=False)
@click.option("--per", metavar="DURATION", help="With set: the rolling window, as in 90s, 15m, 12h, 1d or 2w.")
@reason_option
def limits(
    call: Invocation, action: str, name: str | None, amount: str | None, per: str | None, reason: str | None
) -> None:
    """Set, list or remove limits on what effects spend.

    `set NAME AMOUNT --per 1d` allows AMOUNT whole units in any 24 hours. An agent's limit counts what all its subjects
    spend, and a --subject may have one of its own besides. `remove NAME` removes one. `list` shows the room left.
    """
    if action == "set" and name is not None and amount is not None and per is not None:
        _set(call, name, _parse_amount(amount), periods.parse_window(per, "--per"), reason)
    elif action == "remove" and name is not None and (amount, per) == (None, None):
        scope = call.scope_for_decision(call.open())
        scope.limits.remove(name, reason)
        call.output({"name": name, "status": "removed"}, f"Limit {name!r} of {label(scope)} is removed.")
    elif action == "list" and (amount, per, reason) == (None, None, None):
        _list(call, name)
    else:
        raise click.UsageError(_USAGE)


def _set(call: Invocation, name: str, amount: int, per: float, reason: str | None) -> None:
    scope = call.scope_for_decision(call.open(create=True))
    limit = scope.limits.set(name, amount, per=per, reason=reason)
    allowed = f"{limit.amount:,} per {periods.duration_text(limit.per)}"
    call.output(limit, f"Limit {name!r} of {label(scope)} is {allowed}, with {limit.left:,} left.")


def _list(call: Invocation, name: str | None) -> None:
    stored = call.open()._core.database.read(lambda tx: overview.list_limits(tx, call.agent, call.subject))
    found = [(agent, limit) for agent, limit in stored if name in (None, limit.name)]
    if call.json:
        listed = [{"agent": agent, **render.public_fields(limit)} for agent, limit in found]
        render.print_json({"limits": listed, "omitted": 0})
    elif found:
        header = ["SCOPE", "LIMIT", "AMOUNT", "PER", "SPENT", "LEFT", "WAITING"]
        render.table(header, (_row(agent, limit) for agent, limit in found))
    else:
        render.line("No limits found. To set one, run: decklog limits set NAME AMOUNT --per 1d --agent NAME", err=True)


def _row(agent: str, limit: decklog.Limit) -> tuple[object, ...]:
    per = periods.duration_text(limit.per)
    return Address(agent, limit.subject), limit.name, limit.amount, per, limit.spent, limit.left, limit.waiting


def _parse_amount(text: str) -> int:
    return ledger.check_amount(whole_if_possible(text), "AMOUNT")


def whole_if_possible(text: str) -> int | str:
    """Other text is passed on as it is, for the check of an amount to quote."""
    try:
        return int(text)
    except ValueError:
        return text
