import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import hypothesis
import pytest
import schemathesis
from prometheus_client.parser import text_string_to_metric_families
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from decklog._server import limits
from support import served


@pytest.fixture
def http(lone_store, lone_server, connect):
    return connect(lone_server, served.token(lone_store, "bot", "agent", "desk"))


def code_of(answer):
    return answer.status_code, answer.json()["error"]["code"]


def test_an_agent_and_an_operator_see_a_run_through(store, server, connect):
    agent = connect(server, served.token(store, "bot", "agent", "desk", "a/b c"))
    operator = connect(server, served.token(store, "ann", "operator"))
    place = {"agent": "desk", "subject": "a/b c"}

    def post(path, **body):
        return agent.post(f"/v1/{path}", json=body)

    run = post("runs/begin", key="monday").json()["ticket"]
    post("state/set", key="balance", value=None)
    transfer = {"key": "pay/1", "args": {"eur": 5}, "approval": True, "run": run, "recover": {"by": "token"}}
    assert code_of(post("effects/begin", **transfer)) == (409, "approval_pending")
    stale = operator.post("/v1/effects/approve", params=place, json={"key": "pay/1", "version": 7})
    assert code_of(stale) == (409, "version_conflict")
    operator.post("/v1/effects/approve", params=place, json={"key": "pay/1", "version": 1})
    assert code_of(post("effects/begin", **transfer, requires=[{"key": "balance", "version": 2}])) == (
        409,
        "stale_state",
    )
    begun = post("effects/begin", **transfer, requires=[{"key": "balance", "version": 1}], says="We paid").json()
    assert set(begun["args"]) == {"eur", "idempotency_key"}
    assert post("said/reserve", text="We paid").json()["error"]["verdict"]["matches"][0]["effect"] == "pay/1"
    post("effects/finish", ticket=begun["ticket"], result=[1])
    assert post("runs/finish", ticket=run, result="paid").json()["status"] == "success"

    assert post("runs/begin", key="monday").json()["error"]["result"] == "paid"
    trail = agent.get("/v1/events", params={"key": "pay/1", "limit": 3}).json()
    assert ([event["actor"] for event in trail["items"]], trail["omitted"]) == (["ann", "bot", "bot"], 1)


def test_of_fifty_who_begin_one_effect_one_is_told_to_go_and_the_trail_mixes_up_nobody(store, server, connect):
    names = [f"bot-{number}" for number in range(5)]
    clients = {name: connect(server, served.token(store, name, "agent", "desk")) for name in names}

    def work(number):
        name = names[number % 5]
        clients[name].post("/v1/state/set", json={"key": f"{name}:{number}", "value": 1}).raise_for_status()
        return clients[name].post("/v1/effects/begin", json={"key": "once"}).status_code

    with ThreadPoolExecutor(50) as threads:
        assert sorted(threads.map(work, range(50))) == [200] + [409] * 49
    changes = [event for event in store.agent("desk").events() if event.kind.startswith("state.")]
    assert [event.key.partition(":")[0] == event.actor for event in changes] == [True] * 50


BAD_REQUESTS = [
    ("/v1/state/set", b'{"key": ', (400, "malformed_json")),
    ("/v1/state/set", b'{"key": "\xff"}', (400, "malformed_json")),
    ("/v1/state/set", b'{"key": "k", "value": NaN}', (400, "malformed_json")),
    ("/v1/state/set", b'{"key": "k", "value": 1e999}', (400, "invalid_input")),
    ("/v1/state/set", b'{"key": "k", "value": ' + b"9" * 5000 + b"}", (400, "malformed_json")),
    ("/v1/state/set", b'{"key": "k", "value": ' + b"[" * 101 + b"]" * 101 + b"}", (400, "invalid_input")),
    ("/v1/state/set", b"[" * 1_000_000, (400, "invalid_input")),
    ("/v1/state/set", b"[]", (400, "invalid_input")),
    ("/v1/state/set", b'{"key": "\\ud800", "value": 1}', (400, "invalid_input")),
    ("/v1/state/set", b'{"key": "k", "value": 1, "\\ud800": 1}', (400, "invalid_input")),
    ("/v1/state/set", b'{"key": "k", "value": 1, "subject": "acme"}', (400, "invalid_input")),
    ("/v1/state/set?subjet=acme", b'{"key": "k", "value": 1}', (400, "invalid_input")),
    ("/v1/state/set?subject=", b'{"key": "k", "value": 1}', (400, "invalid_input")),
    ("/v1/state/set?subject=a&subject=b", b'{"key": "k", "value": 1}', (400, "invalid_input")),
    ("/v1/memory/remember", b'{"text": "x", "locked": true}', (400, "invalid_input")),
    ("/v1/effects/begin", b'{"key": "k", "approval": "false"}', (400, "invalid_input")),
    ("/v1/state/get", b"{}", (405, "method_not_allowed")),
    ("/v2/state/set", b"{}", (404, "not_found")),
    ("/mcp?subjet=acme", b"{}", (400, "invalid_input")),
]


def test_a_bad_request_gets_a_code_and_stores_nothing(http, lone_store):
    for path, body, expected in BAD_REQUESTS:
        assert code_of(http.post(path, content=body)) == expected, (path, body[:60])
    assert [event.kind for scope in lone_store.scopes() for event in scope.events()] == ["token.created"]


FIRST_FAULTS = [
    ("state/set", {"key": 1, "nope": None}, "Unknown argument `nope`. Use only: key, value, fresh_for, if_version."),
    ("state/set", {"key": 1}, "The argument `value` is missing. Add it."),
    ("state/set", {"if_version": "7", "key": 1, "value": 1}, "`if_version` must be a whole number, not a string."),
    ("state/set", {"key": None, "value": 1}, "`key` must be a string, not null."),
    ("memory/recall", {"query": "q", "limit": 10_001}, "`limit` is too large. Pass at most 10,000."),
    ("brief", {"task": "t", "needs": [1] * 10_001}, "`needs` has 10,001 items. Send at most 10,000 at a time."),
    ("effects/begin", {"key": "k", "recover": {"by": "x"}}, "Unknown `recover.by` 'x'. Use one of: repeat, token."),
    ("effects/begin", {"key": "k", "requires": [{"key": 1}]}, "The argument `requires[0].version` is missing. Add it."),
]


def test_bad_arguments_get_one_message_about_their_first_fault(http):
    for path, arguments, message in FIRST_FAULTS:
        assert http.post(f"/v1/{path}", json=arguments).json()["error"]["message"] == message


def test_a_whole_float_is_an_integer_and_a_null_option_is_left_out(http):
    assert http.post("/v1/memory/recall", json={"query": "q", "limit": 7.0}).status_code == 200
    assert http.post("/v1/memory/remember", json={"text": "t", "kind": None}).json()["kind"] == "fact"


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_a_bad_mcp_message_gets_the_protocols_error(revision, http):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    for body in (b"{", b"[]", b"\xff", b"[" * 1_000_000, b'{"jsonrpc": "2.0", "id": {}}'):
        answer = http.post("/mcp", content=body, headers={**headers, "MCP-Protocol-Version": revision})
        assert (answer.status_code, answer.json()["error"]["code"] < 0) == (400, True), body[:9]


def test_the_largest_value_fits_and_a_larger_body_does_not(http):
    value = "x" * (4 * 1024 * 1024 - 2)
    assert http.post("/v1/state/set", json={"key": "k", "value": value}).json()["value"] == value
    for path in ("/v1/state/set", "/mcp"):
        assert code_of(http.post(path, content=iter([b" " * 1024 * 1024] * 6))) == (413, "too_large")


@pytest.mark.parametrize(("length", "status"), [(10**10, b"413"), (10, b"408")])
def test_a_body_that_is_too_large_or_never_comes_is_not_waited_for(length, status, http, lone_server, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.05)
    head = f"POST /v1/state/set HTTP/1.1\r\nHost: localhost\r\nAuthorization: {http.headers['Authorization']}\r\n"

    with socket.create_connection(("127.0.0.1", urlsplit(lone_server).port), timeout=60) as connection:
        connection.sendall(f"{head}Content-Length: {length}\r\n\r\n".encode())
        assert connection.recv(100).split()[1] == status


def test_one_token_past_its_rate_does_not_hold_up_another(lone_store, connect):
    with served.in_thread(lone_store, rate=1) as url:
        eager, calm = (connect(url, served.token(lone_store, name, "read", "desk")) for name in "ab")
        refused = next(answer for _ in range(100) if (answer := eager.get("/v1/runs")).status_code != 200)

        assert (code_of(refused), refused.headers["Retry-After"]) == ((429, "too_many_requests"), "1")
        assert calm.get("/v1/runs").status_code == 200


def test_host_and_origin_are_checked_everywhere(lone_store, connect):
    with served.in_thread(lone_store, hosts=["Log.Example"]) as url:
        http = connect(url, served.token(lone_store, "t", "operator"))
        for path in ("/health", "/mcp", "/v1/runs", "/console"):
            for host in ("elsewhere.test", "localhost.elsewhere.test", "localhost:1@elsewhere.test", "192.0.2.1"):
                assert http.get(path, headers={"Host": host}).status_code == 421
            assert http.get(path, headers={"Origin": "http://elsewhere.test"}).status_code == 403
        for host in ("log.example:443", "localhost", "[::1]:80"):
            assert http.get("/health", headers={"Host": host, "Origin": f"https://{host}"}).status_code == 200


def test_metrics_count_requests_and_what_waits_for_a_person(http, lone_store, lone_server, connect):
    http.post("/v1/effects/begin?subject=secret-name", json={"key": "a", "approval": True})
    http.post("/v1/effects/begin", json={"key": "b", "lease": 0.000_001})
    http.get("/secret-name")

    text = connect(lone_server, served.token(lone_store, "prometheus", "read")).get("/metrics").text

    families = text_string_to_metric_families(text)
    found = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert found["decklog_requests_total", "/v1/effects/begin", "409"] == 1
    assert found["decklog_pending_approvals", "desk"] == found["decklog_unknown_effects", "desk"] == 1
    assert "secret-name" not in text


@pytest.mark.parametrize("url", ["postgres"], indirect=True)  # It refuses more kinds of text than SQLite does.
def test_schemathesis_finds_no_server_error_and_no_answer_off_the_document(store, server, connect):
    secret = served.token(store, "fuzz", "operator")
    schema = schemathesis.openapi.from_dict(json.loads(connect(server, secret).get("/v1/openapi.json").text))
    checks = [not_a_server_error, response_schema_conformance, status_code_conformance]
    succeeded = set()

    for operation in (result.ok() for result in schema.get_all_operations()):

        @hypothesis.settings(
            max_examples=hypothesis.settings().max_examples // 16, suppress_health_check=list(hypothesis.HealthCheck)
        )
        @hypothesis.given(operation.as_strategy())
        def probe(case):
            case.query = {**(case.query or {}), "agent": "desk"}
            answer = case.call_and_validate(base_url=server, headers=served.bearer(secret), checks=checks)
            if answer.status_code == 200:
                succeeded.add(case.path)

        probe()
    assert len(succeeded) > 10
