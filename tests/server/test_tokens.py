import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner

import decklog
from decklog._cli.group import cli
from decklog._service.access_tokens import LINK_SECONDS, SESSION_SECONDS, AccessTokens
from support import served


@pytest.fixture
def token(url):
    return lambda *words: CliRunner().invoke(cli, ["token", *words, "--store", url])


def test_a_token_is_created_listed_and_revoked(token, store, server, connect):
    secret = token("create", "bot", "--agent", "desk", "--subject", "acme").stdout.strip()
    http = connect(server, secret)

    assert http.post("/v1/state/set", json={"key": "k", "value": 1}).status_code == 200
    assert "already" in token("create", "bot").stderr
    assert token("revoke", "bot", "--reason", "leaked").exit_code == 0
    assert http.get("/v1/state").status_code == 401
    assert token("revoke", "bot").exit_code == 1
    assert token("create", "bot", "--role", "read", "--all-agents").exit_code == 0

    listed = token("list", "--json").stdout
    assert [(each["status"], each["agent"]) for each in json.loads(listed)["tokens"]] == [
        ("revoked", "desk"),
        ("live", None),
    ]
    assert secret not in listed + token("list").stdout
    created, changed, revoked = store.agent("desk").subject("acme").events()
    assert (created.kind, changed.actor, revoked.reason) == ("token.created", "bot", "leaked")


@pytest.mark.parametrize(
    "words",
    [
        "create",
        "create a --all-agents",
        "create a --role read --all-agents --subject s",
        "create a --ttl 0",
        "create a --ttl nan",
        "link --role read",
        "revoke a --subject s",
    ],
)
def test_a_token_that_would_not_be_what_was_asked_for_is_not_made(words, lone_store, sqlite_url):
    ended = CliRunner().invoke(cli, ["token", *words.split(), "--store", sqlite_url])

    assert isinstance(ended.exception, SystemExit)
    assert AccessTokens(lone_store).all() == []


def test_no_secret_is_stored(lone_store, sqlite_url):
    tokens = AccessTokens(lone_store)
    secrets = [served.token(lone_store, "findable", "read"), tokens.create_link(), tokens.sign_in(tokens.create_link())]

    stored = b"".join(file.read_bytes() for file in Path(sqlite_url).parent.iterdir() if file.is_file())

    assert b"findable" in stored
    assert not any(secret.removeprefix("decklog_").encode() in stored for secret in secrets)


def test_tokens_links_and_sessions_expire(url, clock):
    with decklog.open(url, clock=clock) as store:
        tokens = AccessTokens(store)
        secret, link = served.token(store, "t", "read", ttl=LINK_SECONDS), tokens.create_link()
        session = tokens.sign_in(tokens.create_link())
        assert tokens.find(secret)

        clock.advance(LINK_SECONDS)
        assert (tokens.find(secret), tokens.sign_in(link)) == (None, None)
        assert tokens.find(session, "session")

        clock.advance(SESSION_SECONDS)
        assert tokens.find(session, "session") is None


def test_a_link_signs_in_once_on_any_copy_of_the_server(token, url, store, server, connect):
    path = token("link", "--url", "http://server").stdout.strip().removeprefix("http://server")
    with decklog.open(url) as other, served.in_thread(other) as copy, ThreadPoolExecutor(8) as threads:
        browsers = [connect(address) for address in [server, copy] * 4]
        answers = list(threads.map(lambda browser: browser.post(path), browsers))

        assert sorted(answer.status_code for answer in answers) == [303] + [401] * 7
        winner = next(browser for browser in browsers if browser.cookies)
        assert [winner.get(f"{address}/console").status_code for address in (server, copy)] == [200, 200]
    cookie = next(answer.headers["set-cookie"] for answer in answers if answer.status_code == 303).lower()
    assert all(mark in cookie for mark in ("httponly", "samesite=lax", "path=/console", "max-age="))


def test_a_session_opens_the_console_alone_and_only_for_its_own_pages(lone_store, lone_server, connect):
    tokens = AccessTokens(lone_store)
    session = tokens.sign_in(tokens.create_link())
    http, cookie = connect(lone_server), {"Cookie": f"decklog_session={session}"}

    assert http.get("/v1/runs?agent=a", headers=cookie).status_code == 401
    assert http.get("/v1/runs?agent=a", headers=served.bearer(session)).status_code == 401
    assert http.post("/console/none", headers=cookie).status_code == 403
    for origin in ("null", "http://elsewhere.test", "http://127.0.0.1:1", f"{lone_server}.elsewhere.test"):
        assert http.post("/console/none", headers={**cookie, "Origin": origin}).status_code == 403
    assert http.post("/console/none", headers={**cookie, "Origin": lone_server}).status_code == 404


def test_erasing_an_agent_takes_its_tokens_and_leaves_the_others(store):
    own, kept = served.token(store, "a", "agent", "desk", "acme"), served.token(store, "b", "operator")

    store.agent("desk").erase()

    assert AccessTokens(store).find(own) is None
    assert AccessTokens(store).find(kept).name == "b"
