import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import decklog
from decklog._server.console.display import link
from decklog._service.access_tokens import AccessTokens
from support import served
from support.waiting import PATIENCE

# Or Chromium starts a process for each site, and a spare one besides.
FRUGAL = ["--disable-gpu", "--disable-site-isolation-trials", "--renderer-process-limit=1"]
# A name other than localhost, which leads to the tests' own server.
HOST_RULE = "--host-resolver-rules=MAP console.example.test 127.0.0.1"

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def store(url, clock, _opened_at_once):
    with decklog.open(url, clock=clock) as store:
        yield store


@pytest.fixture
def server(store):
    with served.in_thread(store) as url:
        yield url


@pytest.fixture
def connect(server):
    """Makes an HTTP client with a token, which follows redirects as a browser does."""
    with contextlib.ExitStack() as clients:

        def connect(secret):
            http = clients.enter_context(served.client(server, secret))
            http.follow_redirects = True
            return http

        yield connect


@pytest.fixture
def http(store, connect):
    """An operator of the whole store."""
    return connect(served.token(store, "ann", "operator"))


# Not for the session: while Playwright is open, this thread has an event loop, and `asyncio.run` fails in other tests.
@pytest.fixture(scope="module")
def window():
    program = shutil.which("chromium")
    assert program, "These tests drive the system's Chromium. Install it: apt-get install chromium"
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=[*FRUGAL, HOST_RULE]) as browser,
    ):
        window = browser.new_context(ignore_https_errors=True)
        window.set_default_timeout(PATIENCE * 1000)
        window.new_page()
        yield window


@pytest.fixture
def tab(window):
    """Not signed in. All tests share it, since opening one costs more than most of them do."""
    window.clear_cookies()
    (tab,) = window.pages
    tab.set_extra_http_headers({})
    tab.set_viewport_size({"width": 1280, "height": 720})
    return tab


@pytest.fixture
def sign_in(tab, store, server):
    def sign_in(scope=None):
        tab.goto(server + link("sign-in", code=AccessTokens(store).create_link(scope)))
        tab.get_by_role("button", name="Sign in").click()
        tab.wait_for_url(server + link())
        return tab

    return sign_in
