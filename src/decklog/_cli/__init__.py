"""The command line. `group.py` says which module has each command."""

import atexit
import gc
import sys


def main() -> None:
    # Garbage collection during imports and at exit would take a tenth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    is_hook = sys.argv[1:2] == ["hook"]
    if is_hook:  # Claude Code waits for its hook at every event, so a plain call avoids loading click.
        from decklog._hook import events

        if (options := events.parse_options(sys.argv[2:])) is not None:
            sys.exit(events.respond(**options))
    from decklog._cli.group import cli

    try:
        cli(prog_name="decklog")
    except SystemExit as error:
        if is_hook and error.code == 2:  # Click's code for a usage error would block the user.
            sys.exit(1)
        raise
