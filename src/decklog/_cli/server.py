"""The commands that start the MCP and HTTP servers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import decklog
from decklog._cli import render
from decklog._cli.access_tokens import DEFAULT_PORT, sign_in_link
from decklog._cli.invocation import (
    Invocation,
    TimedLogHandler,
    command,
    judge_option,
    label,
    load_judge,
    scope_exists,
    zone_option,
)
from decklog._cli.notify import notify_option, parse_endpoints
from decklog._cli.notify.senders import Senders

if TYPE_CHECKING:
    from decklog._service.toolbox import Policy

_effect_option = click.option(
    "--effect",
    "effects",
    multiple=True,
    metavar="TEMPLATE",
    help="An effect that a model may begin, such as 'refund:{order}'. May be repeated.",
)
_approval_option = click.option(
    "--effect-with-approval",
    "with_approval",
    multiple=True,
    metavar="TEMPLATE",
    help="The same, for an effect that a person must approve.",
)
_hold_rules_option = click.option(
    "--hold-rules", is_flag=True, help="Keep a model's rules out of briefs until they are accepted."
)

_TOOLS = """\
These are the tools. The client's list of them has their arguments.

\b
  brief             today's date, the rules, what bears on a task, and the gaps
  remember          stores a memory, and answers with the three nearest others
  recall            searches memories, lists them, or tells what has changed
  forget            retires a memory, and can ask a person to erase it
  search_history    searches past conversations
  read_history      reads one, or lists them
  log_conversation  adds up to 500 messages to a conversation that a model began
  check_repeat      says whether a point has been made, and can record it
  state             reads or sets a value
  run               begins a run, notes, waits, and finishes, pauses or fails it
  claim             takes, renews or releases a claim
  begin_effect      says whether to act; offered only if an effect is declared
  finish_effect     reports done, failed or unknown; only the first report counts

Answers are JSON, and hold no operator's command. Dates, and times without an offset, are in --zone. A ticket lasts ten
minutes, and a run's or a claim's is renewed by each call that has it. Nothing wakes a model whose run waits: when it
begins the run again, it is told to repeat the call. log_conversation knows a retry by its words, so it skips a call
that repeats a stretch of the last 1,000 messages, unless that is as short as "yes".

In a template, 4711 and "4711" fill to the same key. In each field but the last, % and the mark that follows the field
are percent-encoded, so if your code writes the same keys, choose a mark that no value contains. Two templates that
could fill to one key are refused.
"""


@command("mcp", epilog=_TOOLS)
@_effect_option
@_approval_option
@_hold_rules_option
@click.option("--read-only", is_flag=True, help="Offer only the tools that read.")
@click.option("--no-log", is_flag=True, help="Leave out log_conversation, as when a hook records the conversation.")
@zone_option
@judge_option
def mcp(call: Invocation, read_only: bool, no_log: bool, zone: str | None, judge: bool, **policy_options: Any) -> None:
    """Serve a model's tools over MCP, on standard input and output.

    The model cannot leave the scope that --agent and --subject name.
    """
    policy = replace(_policy(**policy_options), logs=not no_log, ties_files=True)
    with _require_server_extra():
        from decklog._server import mcp_tools

    with decklog.open(call.store, actor="model", create=not read_only, zone=zone, judge=load_judge(judge)) as store:
        scope = call.named_scope(store)
        if not scope_exists(scope):
            render.warn(f"{label(scope)} is a new scope, which holds nothing yet.")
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
@_effect_option
@_approval_option
@_hold_rules_option
@zone_option
@judge_option
@notify_option
def serve(
    call: Invocation,
    host: str,
    port: int,
    allow_host: tuple[str, ...],
    rate: int,
    zone: str | None,
    judge: bool,
    notify: tuple[str, ...],
    **policy_options: Any,
) -> None:
    """Serve MCP, the REST API and the console over HTTP.

    It prints a link that signs one person in to the console. Programs need a token from `decklog token create`.

    Requests for a host name other than localhost are refused, unless --host or --allow-host names it. With --host
    0.0.0.0, bare addresses are allowed too. On SIGTERM it gives requests under way 20 seconds, and exits with 0.

    In the REST API, a POST takes one JSON object, whose fields have the names of the library's arguments. Types are
    JSON's, so "7" is not a number, and an optional field that is null counts as left out. The query parameters ?agent=
    and ?subject= name the scope, and default to the token's. A listing's limit may be up to 10,000. Whatever calls your
    code is not offered: steps, queries, `observe` and probes. Nor is `runs.next`. On /mcp, an operator's token gets no
    more tools than an agent's.

    /metrics needs a token that was made with --all-agents. Each scrape reads every scope, and no metric names a
    subject.
    """
    policy = _policy(**policy_options)
    with _require_server_extra():
        from decklog._server import app, http_server, security

    endpoints = parse_endpoints(notify)
    logging.getLogger("decklog").handlers = [TimedLogHandler(logging.WARNING)]
    with http_server.listen(host, port) as listener:
        store = call.open(create=True, zone=zone, judge=judge)
        server = http_server.create_server(app.create(store, policy=policy, hosts=(host, *allow_host), rate=rate))
        shown = "127.0.0.1" if host == security.ANY_ADDRESS[0] else "::1" if host in security.ANY_ADDRESS else host
        url = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"
        link = sign_in_link(store, url)
        if call.json:
            render.print_json({"url": url, "sign_in": link})
        else:
            render.paragraph(f"MCP      {url}/mcp\nREST     {url}/v1/openapi.json\nConsole  {link}")
            render.line("That link signs one person in. For another, run: decklog token link", err=True)
        if host not in security.LOOPBACK:
            render.warn("Tokens travel unencrypted. Put a proxy with TLS in front of this server.")
        with Senders(store._core, None, endpoints):
            server.run([listener])


def _policy(effects: tuple[str, ...], with_approval: tuple[str, ...], hold_rules: bool) -> "Policy":
    from decklog._service.key_templates import KeyTemplate
    from decklog._service.toolbox import Policy

    return Policy(
        {KeyTemplate(text): text in with_approval for text in dict.fromkeys((*effects, *with_approval))}, hold_rules
    )


@contextmanager
def _require_server_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise decklog.Refused(
            f"This command needs the server's packages ({error}). Install decklog with its extra: "
            "pip install '.[server]'"
        ) from None
