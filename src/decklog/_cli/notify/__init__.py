"""`--notify`, which sends alerts through Apprise while a command runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

import decklog

if TYPE_CHECKING:
    from decklog._cli.notify.endpoints import Endpoint

notify_option = click.option(
    "--notify",
    multiple=True,
    envvar="DECKLOG_NOTIFY",
    metavar="URL",
    help="Send alerts to this Apprise URL. May be repeated. Other users can see a command line, so put a URL that "
    "holds a secret in $DECKLOG_NOTIFY instead. A worker sends the alerts of its agent, and a server those of the "
    "whole store. A URL that is added gets all that are still open.",
)


def parse_endpoints(urls: Sequence[str]) -> "list[Endpoint]":
    """Apprise is loaded only if there is a URL."""
    if not urls:
        return []
    try:
        from decklog._cli.notify import endpoints
    except ImportError as error:
        raise decklog.Refused(
            f"--notify and $DECKLOG_NOTIFY need Apprise ({error}). Install decklog with its extra: "
            "pip install '.[notify]'"
        ) from None
    return endpoints.parse(urls)
