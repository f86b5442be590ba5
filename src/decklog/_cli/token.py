"""`decklog token`: who may use the server."""

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, reason_option
from decklog._service.access_tokens import ROLES, AccessToken, AccessTokens

DEFAULT_PORT = 8484

_TAKES = {
    "create": ("name", "role", "all_agents", "ttl", "agent", "subject"),
    "list": ("agent", "subject"),
    "revoke": ("name", "reason"),
    "link": ("url", "agent", "subject"),
}


@command("token", agent_help="The agent that it is bound to.")
@click.argument("action", type=click.Choice(list(_TAKES)))
@click.argument("name", required=False)
@click.option("--role", type=click.Choice(ROLES), help="With create: what it may do.  [default: agent]")
@click.option("--all-agents", is_flag=True, help="With create: for the whole store. Not for the role agent.")
@click.option("--ttl", type=float, metavar="SECONDS", help="With create: it expires after this long.")
@click.option("--url", metavar="URL", help=f"With link: the server.  [default: http://127.0.0.1:{DEFAULT_PORT}]")
@reason_option
def token(
    call: Invocation,
    action: str,
    name: str | None,
    role: str | None,
    all_agents: bool,
    ttl: float | None,
    url: str | None,
    reason: str | None,
) -> None:
    """Create, list and revoke the server's tokens.

    `create NAME` prints the secret, which cannot be had again; the trail shows NAME. `revoke NAME` holds at once, on
    every server. `link` prints a link that signs one person in to the console, for the whole store unless narrowed.
    """
    given = click.get_current_context().params
    for option in {option for options in _TAKES.values() for option in options}.difference(_TAKES[action]):
        if given[option] is not None and given[option] is not False:
            spelling = "NAME" if option == "name" else f"--{option.replace('_', '-')}"
            raise click.UsageError(f"`token {action}` takes no {spelling}.")
    is_narrowed = (call.agent, call.subject) != (None, None)
    if action == "list":
        _list(call)
    elif action == "link":
        store = call.open()
        link = sign_in_link(
            store, url or f"http://127.0.0.1:{DEFAULT_PORT}", call.scope(store) if is_narrowed else None
        )
        call.answer({"sign_in": link}, link)
    elif name is None:
        raise click.UsageError(f"Write `token {action} NAME`.")
    elif action == "revoke":
        call.answer(AccessTokens(call.open()).revoke(name, reason), f"Revoked {name}.")
    elif all_agents and is_narrowed:
        raise click.UsageError("Pass either --all-agents, or --agent and --subject.")
    else:
        store = call.open(create=True)
        scope = None if all_agents else call.scope(store)
        made, secret = AccessTokens(store).create(name, role=role or "agent", scope=scope, ttl=ttl)
        call.answer({**render.fields(made), "secret": secret}, secret)


def sign_in_link(store: decklog.Store, url: str, scope: decklog.Scope | None = None) -> str:
    return f"{url.rstrip('/')}/console/sign-in?code={AccessTokens(store).create_link(scope)}"


def _list(call: Invocation) -> None:
    found = [
        each
        for each in AccessTokens(call.open()).all()
        if call.agent in (None, each.agent) and call.subject in (None, each.subject)
    ]
    if call.json:
        render.as_json({"tokens": found})
        return
    rows = [(each.name, each.kind, each.role, _reach(each), each.status, each.expires_at) for each in found]
    render.table(["NAME", "KIND", "ROLE", "REACHES", "STATUS", "EXPIRES"], rows)


def _reach(token: AccessToken) -> str:
    return "the whole store" if token.agent is None else "/".join(filter(None, [token.agent, token.subject]))
