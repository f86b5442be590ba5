"""The command line."""

import atexit
import gc
import sys


def main() -> None:
    # Collecting what imports have made, on the way in and out, would be a tenth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if sys.argv[1:2] == ["hook"]:
        _hook(sys.argv[2:])
    else:
        _run()


def _run() -> None:
    from decklog._cli.group import cli

    cli(prog_name="decklog")


def _hook(words: list[str]) -> None:
    """Claude Code waits for its hook at every event, so a plain one does without click."""
    from decklog._hook import events

    if (options := events.options_in(words)) is not None:
        sys.exit(events.respond(**options))
    try:
        _run()
    except SystemExit as ending:
        sys.exit(1 if ending.code == 2 else ending.code)  # Click's code for a usage error would block the user.
