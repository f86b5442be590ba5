"""The commands of the repetition guard."""

import sys
from typing import Any

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, judge_option, label

EXIT_REPEAT = 3  # Code 1 is any error, and 2 is a mistyped option.


@command("check")
@click.argument("text")
@click.option("--key", metavar="KEY", help="Compare by this key alone.")
@click.option("--channel", metavar="NAME", help="Count only what was said there.")
@click.option("--within", type=float, metavar="SECONDS", help="Count only what was said this recently.")
@click.option("--reserve", is_flag=True, help="Record it in the same step. Exit 3 if it is a repeat.")
@judge_option
def check(call: Invocation, text: str, reserve: bool, judge: bool, **options: Any) -> None:
    """Say whether a point has been made already, and show the nearest earlier texts."""
    scope = call.scope(call.open(create=reserve, judge=judge))
    if not reserve:
        _print_verdict(call, scope.said.check(text, **options))
        return
    try:
        entry = scope.said.reserve(text, **options)
    except decklog.Repeated as repeated:
        _print_verdict(call, repeated.verdict)
        sys.exit(EXIT_REPEAT)
    call.output(entry, f"Reserved {entry.id} in {label(scope)}.")


@command("dismiss")
@click.argument("entry_id", metavar="ID")
@click.option("--reason", required=True, metavar="TEXT", help="Why. The agent is told it when it tries again.")
def dismiss(call: Invocation, entry_id: str, reason: str) -> None:
    """Block a point for good. `decklog check` shows its id."""
    scope = call.scope(call.open())
    call.output(scope.said.dismiss(entry_id, reason), f"Dismissed {entry_id} in {label(scope)}.")


def _print_verdict(call: Invocation, verdict: "decklog.Verdict") -> None:
    call.output(verdict, f"{verdict.level} ({verdict.score:.2f}): {verdict.reason}")
    shown = {match.id: match for match in (*verdict.matches, *verdict.nearest)}.values()
    if shown and not call.json:
        rows = [(match.id, f"{match.score:.2f}", match.at, match.channel, match.text) for match in shown]
        render.table(["ID", "SCORE", "SAID", "CHANNEL", "TEXT"], rows)
