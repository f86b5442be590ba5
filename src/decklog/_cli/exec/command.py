"""The options of `exec`, and the effect that it makes of them."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import click

import decklog
from decklog._cli import render
from decklog._cli.exec import capture
from decklog._cli.exec.process import NotStarted, Process
from decklog._cli.invocation import Invocation, command

_STDOUT, _STDERR = 1, 2
_PROBE_ABSENT = 3  # Any broken script exits with 1, so that cannot mean absent.


class CommandFailed(Exception):
    """The command exited with a code other than 0, and may have acted."""

    def __init__(self, exit_code: int) -> None:
        super().__init__(f"it ended with code {exit_code}")
        self.exit_code = exit_code


class SafeExit(CommandFailed):
    """The command ended with a code that means it did nothing."""


class ProbeFailed(Exception):
    """The probe's exit code says neither that the command happened nor that it did not."""


@command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="-- COMMAND [ARG]...", nargs=-1, required=True)
@click.option("--key", required=True, metavar="KEY", help="What is being done, such as invoice:2026-12.")
@click.option(
    "--safe-exit",
    "safe_exits",
    type=click.IntRange(1, 255),
    multiple=True,
    metavar="N",
    help="An exit code that means nothing was done, so it may run again. Repeatable.",
)
@click.option("--repeat", is_flag=True, help="Run it again when in doubt: a duplicate is better than a loss.")
@click.option("--probe", metavar="CMD", help="A shell command to ask when in doubt: exit 0 if it happened, 3 if not.")
@click.option(
    "--settle",
    type=float,
    metavar="SECONDS",
    help="How long after an attempt ends the probe can be believed that it did not happen.  [default: 5]",
)
@click.option("--claim", metavar="NAME", help="Hold this claim while it runs, so that no other holder overlaps.")
@click.option("--capture", "captures", is_flag=True, help="Save standard output, up to 1 MiB, and replay it.")
def exec_once(
    call: Invocation,
    argv: tuple[str, ...],
    key: str,
    safe_exits: tuple[int, ...],
    repeat: bool,
    probe: str | None,
    settle: float | None,
    claim: str | None,
    captures: bool,
) -> None:
    """Run a command once for its key.

    Exits with 0 if it is done, now or before; with the command's own code if it fails; with 75 if it is running
    elsewhere or another holds its --claim; and with 76 if an earlier attempt may or may not have happened.

    A command that cannot be started gives 126 or 127, and may be tried again. One that dies of signal N gives 128 + N,
    and is in doubt like any other failure. A probe that exits with neither 0 nor 3 leaves it in doubt. The probe is
    asked only once every process in the command's group has ended; one that left the group, as with setsid, is not
    seen.

    The command has the caller's streams, terminal and environment, in a process group of its own. Signals such as
    SIGTERM are passed on. SIGKILL cannot be, so the command goes on running if exec gets that. On a terminal, Ctrl-C
    reaches the command alone, and a calling script sees 130. With --json, its standard output goes to standard error.

    --capture saves the output only if the command succeeds, and never saves standard error. Past 1 MiB the command
    still counts as done, but a replay has only the first 1 MiB, and says so. The pipe closes a second after the command
    ends, so redirect whatever is left in the background.
    """
    recover = _parse_recovery(repeat, probe, settle)
    scope = call.scope(call.open(create=True), quiet_if_first=True)  # Standard error is the command's own.
    with _hold_claim(scope, claim, key), Process(argv) as process:
        attempt = _CommandCall(scope, process, safe_exits, captures, output=_STDERR if call.json else _STDOUT)
        try:
            result = scope.effect(key, attempt.run, recover=recover, safe_errors=(NotStarted, SafeExit))
        except (NotStarted, CommandFailed) as failure:
            _report_failure(call, scope, key, failure)
            sys.exit(failure.exit_code)
    if call.json:
        render.print_json({"key": key, "status": "done", "ran": attempt.ran, "exit_code": 0, "result": result})
    elif not attempt.ran:
        _replay(key, result, captures)


@dataclass
class _CommandCall:
    scope: decklog.Scope
    process: Process
    safe_exits: tuple[int, ...]
    captures: bool
    output: int
    ran: bool = False

    def run(self) -> dict[str, Any]:
        self.ran = True
        pipe = capture.Capture(self.output) if self.captures else None
        redirected = None if self.output == _STDOUT else self.output
        with self.scope._core.process_lock.command_group() as register_group:
            self.process.start(stdout=pipe.write_end if pipe else redirected, register_group=register_group)
            if pipe:
                pipe.start()
            code = self.process.wait()
        output = pipe.finish() if pipe else {}
        if code != 0:
            raise SafeExit(code) if code in self.safe_exits else CommandFailed(code)
        if output.get("omitted_bytes"):
            render.warn(f"Only the first {capture.MAX_BYTES:,} bytes of the output are saved.")
        return {"exit_code": 0, **output}


@contextmanager
def _hold_claim(scope: decklog.Scope, claim: str | None, key: str) -> Iterator[None]:
    """Hold the claim, unless the effect is done and no command will run."""
    if claim is None or ((effect := scope.effects.get(key)) is not None and effect.status == "done"):
        yield
        return
    finished = False
    try:
        with scope.claim(claim):
            yield
            finished = True
    except decklog.LeaseLost as lost:
        if not finished:
            raise
        render.warn(str(lost))  # The command succeeded all the same, and the exit code says so.


def _parse_recovery(repeat: bool, probe: str | None, settle: float | None) -> decklog.Repeat | decklog.Probe | None:
    if probe is None:
        if settle is not None:
            raise decklog.InvalidInput("--settle applies to a probe. Add --probe, or leave it out.")
        return decklog.Repeat() if repeat else None
    if repeat:
        raise decklog.InvalidInput("--repeat and --probe are two answers to the same doubt. Choose one.")
    if not probe.strip():  # A shell exits with 0 on a blank command, which would read as "it happened".
        raise decklog.InvalidInput("--probe is blank. Give a command that exits with 0 if it happened, and 3 if not.")

    def ask() -> decklog.Happened | decklog.Absent:
        code = subprocess.call(probe, shell=True, stdin=subprocess.DEVNULL, stdout=_STDERR)
        if code not in (0, _PROBE_ABSENT):
            raise ProbeFailed(f"its exit code was {code}, not 0 for happened or {_PROBE_ABSENT} for absent")
        return decklog.Happened(None) if code == 0 else decklog.Absent()

    return decklog.Probe(ask) if settle is None else decklog.Probe(ask, settle=settle)


def _report_failure(call: Invocation, scope: decklog.Scope, key: str, failure: NotStarted | CommandFailed) -> None:
    """A command that ran has printed its own errors, and any alert is already logged."""
    ran = not isinstance(failure, NotStarted)
    if not ran:
        render.warn(str(failure))
    if call.json:
        effect = scope.effects.get(key)
        status = effect.status if effect else None
        render.print_json({"key": key, "status": status, "ran": ran, "exit_code": failure.exit_code, "result": None})


def _replay(key: str, result: object, captures: bool) -> None:
    if not captures:
        if sys.stderr and sys.stderr.isatty():  # Cron mails whatever is printed, and this is no news.
            render.warn(f"{key!r} is already done.")
    elif saved := capture.saved_output(result):
        output, omitted = saved
        capture.write(_STDOUT, output)
        if omitted:
            render.warn(f"The last {omitted:,} bytes of the output were not saved.")
    else:
        render.warn(f"{key!r} is already done, but its output was not saved.")
