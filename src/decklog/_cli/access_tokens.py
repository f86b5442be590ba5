"""The command that manages the server's access tokens."""

from typing import Any

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, reason_option
from decklog._service.access_tokens import ROLES, AccessToken, AccessTokens

DEFAULT_PORT = 8484

_OPTIONS_BY_ACTION = {
    "create": ("name", "role", "all_agents", "ttl", "agent", "subject"),
    "list": ("agent", "subject"),
    "revoke": ("name", "reason"),
    "link": ("url", "agent", "subject"),
}


@command("token", agent_help="The agent that it is bound to.")
@click.argument("action", type=click.Choice(list(_OPTIONS_BY_ACTION)))
@click.argument("name", required=False)
@click.option("--role", type=click.Choice(list(ROLES)), help="With create: what it may do.  [default: agent]")
@click.option("--all-agents", is_flag=True, help="With create: for the whole store. Not for the role agent.")
@click.option("--ttl", type=float, metavar="SECONDS", help="With create: it expires after this long.")
@click.option("--url", metavar="URL", help=f"With link: the server.  [default: http://127.0.0.1:{DEFAULT_PORT}]")
@reason_option
def token(call: Invocation, action: str, name: str | None, **options: Any) -> None:
    """Create, list and revoke the server's tokens.

    `create NAME` prints the secret, which cannot be had again; the trail shows NAME. `revoke NAME` holds at once, on
    every server. `link` prints a link that signs one person in to the console, for the whole store unless narrowed.

    A link works once, within 15 minutes, and starts a session of 12 hours. `list` shows links and sessions too, and
    `revoke` ends them. Only a hash of each secret is stored. Erasing a scope erases its tokens, and an export has none.
    """
    given = click.get_current_context().params
    for option in set().union(*_OPTIONS_BY_ACTION.values()).difference(_OPTIONS_BY_ACTION[action]):
        if given[option] is not None and given[option] is not False:
            spelling = "NAME" if option == "name" else f"--{option.replace('_', '-')}"
            raise click.UsageError(f"`token {action}` takes no {spelling}.")
    if action == "list":
        _list(call)
    elif action == "link":
        store = call.open()
        link = sign_in_link(
            store, options["url"] or f"http://127.0.0.1:{DEFAULT_PORT}", call.scope(store) if call.is_narrowed else None
        )
        call.output({"sign_in": link}, link)
    elif name is None:
        raise click.UsageError(f"Write `token {action} NAME`.")
    elif action == "revoke":
        call.output(AccessTokens(call.open()).revoke(name, options["reason"]), f"Revoked {name}.")
    elif options["all_agents"] and call.is_narrowed:
        raise click.UsageError("Pass either --all-agents, or --agent and --subject.")
    else:
        store = call.open(create=True)
        scope = None if options["all_agents"] else call.scope(store)
        created, secret = AccessTokens(store).create(
            name, role=options["role"] or "agent", scope=scope, ttl=options["ttl"]
        )
        call.output({**render.public_fields(created), "secret": secret}, secret)


def sign_in_link(store: decklog.Store, url: str, scope: decklog.Scope | None = None) -> str:
    return f"{url.rstrip('/')}/console/sign-in?code={AccessTokens(store).create_link(scope)}"


def _list(call: Invocation) -> None:
    found = [
        each
        for each in AccessTokens(call.open()).all()
        if call.agent in (None, each.agent) and call.subject in (None, each.subject)
    ]
    if call.json:
        render.print_json({"tokens": found})
        return
    rows = [(each.name, each.kind, each.role, _scope_label(each), each.status, each.expires_at) for each in found]
    render.table(["NAME", "KIND", "ROLE", "REACHES", "STATUS", "EXPIRES"], rows)


def _scope_label(token: AccessToken) -> str:
    return "the whole store" if token.agent is None else "/".join(filter(None, [token.agent, token.subject]))
