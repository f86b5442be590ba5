"""Every route and tool, with every kind of token. A new one fails here until it has a rule."""

import asyncio
import re

import pytest
from fastapi.routing import iter_route_contexts

import decklog
from decklog._server import app, rest
from decklog._server.operations import OPERATIONS
from decklog._service.access_tokens import AccessTokens
from support import served

# Written out here, so that a change to the product's own table does not pass unseen.
V1_PATHS = {
    "read": """brief memory memory/recall memory/versions history/search history/read history/conversations said
        said/check state state/get runs runs/get effects effects/get claims alerts events openapi.json
        limits limits/get schedules schedules/get memory/related""",
    "signal": "runs/signal",
    "agent": """memory/remember history/append said/reserve said/record said/release state/set runs/create runs/begin
        runs/renew runs/brief runs/note runs/summarize runs/plan runs/drop runs/pause runs/finish effects/begin
        effects/renew effects/finish claims/begin claims/renew claims/finish runs/sleep runs/wait_for""",
    "operator": """effects/approve effects/deny effects/drop effects/resolve runs/cancel runs/reopen runs/release
        claims/release limits/set limits/remove schedules/pause schedules/resume schedules/remove
        memory/accept memory/correct memory/retire memory/restore memory/erase
        history/rate history/erase said/dismiss scope/erase""",
}
RULES = {
    **{f"/v1/{path}": role for role, paths in V1_PATHS.items() for path in paths.split()},
    "/health": "anyone",
    "/mcp": "read",
    "/metrics": "whole store",
    "/console/sign-in": "link",
}
READING_TOOLS = {"brief", "recall", "search_history", "read_history", "check_repeat", "state"}
WRITING_TOOLS = {"remember", "forget", "log_conversation", "run", "claim", "begin_effect", "finish_effect"}

PRIVATE = "zanzibar"
ACME = {"agent": "desk", "subject": "acme"}


def rule_of(path):
    return RULES.get(path) or ("operator" if f"{path}/".startswith("/console/") else None)


def routes(store):
    """Each route's method and path. A mounted folder stands for one file in it."""
    for route in iter_route_contexts(app.create(store).routes):
        for method in sorted(set(getattr(route, "methods", None) or ["GET"]) - {"HEAD"}):
            yield method, route.path if getattr(route, "methods", None) else f"{route.path}/file"


class Acme:
    """A subject that holds one of everything, each under the name `k`."""

    def __init__(self, store):
        scope = self.scope = store.agent("desk").subject("acme")
        self.memory = scope.memory.remember(f"The vault is in {PRIVATE}", key="k", trusted=False)
        scope.memory.remember(f"The vault is not in {PRIVATE}", kind="rule", key="k")
        scope.history.append("k", [{"speaker": "ann", "text": f"The vault is in {PRIVATE}"}])
        scope.history.append("k", [{"speaker": "assistant", "text": "Noted", "id": self.memory.id}])
        self.said = scope.said.record(f"The vault is in {PRIVATE}")
        scope.state.set("k", PRIVATE)
        scope.runs.create("k", PRIVATE)
        scope.limits.set("k", 5, per=60)
        with pytest.raises(decklog.ApprovalPending):
            scope.effects.begin("k", args={"to": PRIVATE}, approval=True)
        self.tickets = {
            "runs": scope.runs.begin("k").ticket,
            "claims": scope.claims.begin("k").ticket,
            "effects": scope.effects.begin("sent", args={"to": PRIVATE}).ticket,
        }

    def values(self, collection):
        return {
            **dict.fromkeys(["key", "name", "conversation", "run", "reason"], "k"),
            **dict.fromkeys(["text", "query", "task"], "The vault is in"),
            "id": self.said.id if collection == "said" else self.memory.id,
            "ticket": self.tickets.get(collection),
            "version": 1,
            "happened": True,
            "good": True,
            "value": 1,
            "amount": 1,
            "per": 1,
            "effects": {},
            "messages": [],
        }

    def request(self, http, method, path, **query):
        """A request that is right for the route, and aimed at this subject's things."""
        operation = next((each for each in OPERATIONS.values() if rest.path_of(each) == path), None)
        if operation is None:
            given = {**self.values("effects"), **ACME}
            filled = re.sub(r"\{(\w+).*?\}", lambda name: str(given.get(name[1], "k")), path)
            form = {name: given[name] for name in ("key", "id", "name", "version", "text", "agent", "subject")}
            if path.startswith("/console"):
                query = {"key": "k", "run": "k", "q": "vault", **query}
            return http.request(method, filled, params=query, data=form if method == "POST" else None)
        given = self.values(operation.name.partition(".")[0])
        needed = operation.arguments.schema.get(
            "required", ["key"] if operation.name in ("memory.retire", "memory.erase") else []
        )
        arguments = {name: given[name] for name in needed} | ({"duration": 0} if path.endswith("sleep") else {})
        if method == "GET":
            return http.get(path, params={**query, **arguments})
        return http.post(path, params=query, json=arguments)

    def trail(self):
        return [event for event in self.scope.events() if not event.kind.startswith("token.")]


@pytest.fixture
def acme(store):
    return Acme(store)


def test_every_route_has_a_rule_and_every_rule_a_route(lone_store):
    paths = {path for _, path in routes(lone_store)}

    assert [path for path in paths if rule_of(path) is None] == []
    assert set(RULES) <= paths
    assert len([path for path in paths if path.startswith("/console")]) > 5


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_only_the_health_check_answers_without_a_live_token(store, server, acme, connect):
    revoked = served.token(store, "revoked", "operator")
    assert connect(server, revoked).get("/metrics").status_code == 200
    AccessTokens(store).revoke("revoked")
    expired = served.token(store, "expired", "operator", ttl=0.000_001)
    link = AccessTokens(store).create_link()
    before, every = acme.trail(), [*routes(store), ("GET", "/no/such/path")]

    for secret in (None, revoked, expired, link, "decklog_guess"):
        http = connect(server, secret)
        for method, path in every:
            status = acme.request(http, method, path, **ACME).status_code
            assert status == (200 if rule_of(path) == "anyone" else 401), (method, path, secret)
    assert acme.trail() == before


@pytest.mark.parametrize(
    ("role", "allowed", "url"),
    [
        ("read", {"read"}, "sqlite"),
        ("signal", {"signal"}, "sqlite"),
        ("agent", {"read", "signal", "agent"}, "postgres"),
    ],
    indirect=["url"],
)
def test_a_role_opens_its_own_routes_and_no_others(role, allowed, store, server, acme, connect):
    http = connect(server, served.token(store, "t", role, "desk", "acme"))
    before = acme.trail()

    for method, path in routes(store):
        if rule_of(path) not in ("anyone", "link") and (path != "/mcp" or role == "signal"):
            answer = acme.request(http, method, path)
            expected = (200, 404, 409) if rule_of(path) in allowed else (403,)
            assert answer.status_code in expected, (method, path, answer.text)
    assert (acme.trail() == before) == (role == "read")


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_an_operator_is_let_through_on_each_of_the_operators_routes(store, server, acme, connect):
    http = connect(server, served.token(store, "ann", "operator", "desk"))

    for path in V1_PATHS["operator"].split():
        answer = acme.request(http, "POST", f"/v1/{path}", subject="acme")
        assert answer.status_code in ((404,) if path.startswith("schedules") else (200, 409)), (path, answer.text)
    assert "ann" in {event.actor for event in acme.trail()}


@pytest.mark.parametrize(
    ("place", "url"),
    [(("desk", "globex"), "sqlite"), (("other", "acme"), "postgres"), (("other", None), "sqlite")],
    indirect=["url"],
)
def test_another_scopes_operator_sees_and_changes_nothing(place, store, server, acme, connect):
    http = connect(server, served.token(store, "stranger", "operator", *place))
    before = acme.trail()

    # Erasing its own scope takes the token with it, and signing out revokes it, so those come last.
    for method, path in sorted(routes(store), key=lambda route: route[1].endswith(("scope/erase", "sign-out"))):
        named = acme.request(http, method, path, **ACME)
        if path == "/mcp" or path.endswith("metrics") or (path.startswith("/v1") and "openapi" not in path):
            assert named.status_code == 403, (method, path, named.text)
        for answer in (named, acme.request(http, method, path)):
            assert answer.status_code < 500, (method, path)
            assert PRIVATE not in answer.text, (method, path)
    assert acme.trail() == before
    assert acme.scope.runs.resume(acme.tickets["runs"]).key == "k"


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_every_tool_keeps_to_its_tokens_role_and_subject(store, server, acme):
    calls = {
        "brief": {"task": "vault", "needs": ["k"]},
        "recall": {"query": "vault"},
        "search_history": {"query": "vault"},
        "read_history": {"conversation": "k"},
        "check_repeat": {"text": "The vault is in Zanzibar!"},
        "state": {"key": "k"},
    }
    changes = [
        ("brief", {"task": "vault", "run": acme.tickets["runs"]}),
        ("run", {"action": "finish", "ticket": acme.tickets["runs"]}),
        ("claim", {"action": "release", "ticket": acme.tickets["claims"]}),
        ("begin_effect", {"effect": "refund:{order}", "args": {"order": 1}, "run": acme.tickets["runs"]}),
        ("finish_effect", {"ticket": acme.tickets["effects"], "outcome": "done"}),
        ("forget", {"id": acme.scope.memory.all()[0].id}),
        ("log_conversation", {"conversation": "k", "messages": [{"speaker": "ann", "text": "The vault is empty"}]}),
        ("check_repeat", {"text": "Something new", "record": True}),
        ("state", {"key": "k", "value": 2}),
        ("remember", {"text": "The vault is empty", "key": "k"}),
    ]
    reader, stranger = (
        served.token(store, "r", "read", "desk", "acme"),
        served.token(store, "s", "operator", "desk", "b"),
    )
    before = acme.trail()

    async def walk(secret):
        async with served.mcp_client(f"{server}/mcp", secret) as client:
            offered = {tool.name for tool in (await client.list_tools()).tools}
            read = [await client.call_tool(name, arguments) for name, arguments in calls.items()]
            return offered, read, [await client.call_tool(name, arguments) for name, arguments in changes]

    offered, read, changed = asyncio.run(walk(reader))
    assert offered == READING_TOOLS == set(calls)
    assert all(PRIVATE in result.content[0].text for result in read)
    assert all(result.is_error and "[forbidden]" in result.content[0].text for result in changed)

    offered, read, changed = asyncio.run(walk(stranger))
    assert offered == READING_TOOLS | WRITING_TOOLS == {*calls, *dict(changes)}
    assert not any(PRIVATE in result.content[0].text for result in read + changed)
    assert [result.is_error for result in changed] == [True] * 6 + [False] * 4
    assert acme.trail() == before
