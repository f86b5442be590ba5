"""`decklog mcp` and `decklog serve`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, is_listed, label
from decklog._cli.token import DEFAULT_PORT, sign_in_link

if TYPE_CHECKING:
    from decklog._service.toolbox import Policy

F = TypeVar("F", bound=Callable[..., None])


def _policy_options(function: F) -> F:
    for option in (
        click.option("--hold-rules", is_flag=True, help="Keep a model's rules out of briefs until they are accepted."),
        click.option(
            "--effect-with-approval",
            "gated",
            multiple=True,
            metavar="TEMPLATE",
            help="The same, for an effect that a person must approve.",
        ),
        click.option(
            "--effect",
            "effects",
            multiple=True,
            metavar="TEMPLATE",
            help="An effect that a model may begin, such as 'refund:{order}'. May be repeated.",
        ),
    ):
        function = option(function)
    return function


@command("mcp")
@_policy_options
@click.option("--read-only", is_flag=True, help="Offer only the tools that read.")
def mcp(call: Invocation, effects: tuple[str, ...], gated: tuple[str, ...], hold_rules: bool, read_only: bool) -> None:
    """Serve a model's tools over MCP, on standard input and output.

    The model cannot leave the scope that --agent and --subject name.
    """
    policy = _policy(effects, gated, hold_rules)
    with _needing_the_extra():
        from decklog._server import mcp_tools

    with decklog.open(call.store, actor="model", create=not read_only) as store:
        scope = call.named_scope(store)
        if not is_listed(scope):
            render.line(f"decklog: {label(scope)} is a new scope, which holds nothing yet.", err=True)
        mcp_tools.serve_stdio(scope, policy, read_only=read_only)


@command("serve", scoped=False)
@click.option("--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="Where to listen.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, metavar="N", help="0 picks one."
)
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that clients use for it. May be repeated.")
@click.option(
    "--rate", type=click.IntRange(1), default=1000, show_default=True, metavar="N", help="Requests a second per token."
)
@_policy_options
def serve(
    call: Invocation,
    host: str,
    port: int,
    allow_host: tuple[str, ...],
    rate: int,
    effects: tuple[str, ...],
    gated: tuple[str, ...],
    hold_rules: bool,
) -> None:
    """Serve MCP, the REST API and the console over HTTP.

    It prints a link that signs one person in to the console. Programs need a token from `decklog token create`.
    """
    policy = _policy(effects, gated, hold_rules)
    with _needing_the_extra():
        from decklog._server import app, gate, running

    logging.getLogger("decklog").handlers = [_Log()]
    with running.listen(host, port) as listener:
        store = call.open(create=True)
        server = running.prepare(app.create(store, policy=policy, hosts=(host, *allow_host), rate=rate))
        shown = "127.0.0.1" if host == gate.ANY_ADDRESS[0] else "::1" if host in gate.ANY_ADDRESS else host
        url = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"
        link = sign_in_link(store, url)
        if call.json:
            render.as_json({"url": url, "sign_in": link})
        else:
            render.paragraph(f"MCP      {url}/mcp\nREST     {url}/v1/openapi.json\nConsole  {link}")
            render.line("That link signs one person in. For another, run: decklog token link", err=True)
        if host not in gate.LOOPBACK:
            render.line("decklog: Tokens travel unencrypted. Put a proxy with TLS in front of this server.", err=True)
        server.run([listener])


class _Log(logging.Handler):
    """Unlike a command, a server runs on after an error, so each line has its time and any traceback."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        (render.paragraph if record.exc_info else render.line)(self.format(record), err=True)


def _policy(effects: tuple[str, ...], gated: tuple[str, ...], hold_rules: bool) -> "Policy":
    from decklog._service.templates import KeyTemplate
    from decklog._service.toolbox import Policy

    return Policy({KeyTemplate(text): text in gated for text in dict.fromkeys((*effects, *gated))}, hold_rules)


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise decklog.Refused(
            f"This command needs the server's packages ({error}). Install decklog with its extra: "
            "pip install '.[server]'"
        ) from None
