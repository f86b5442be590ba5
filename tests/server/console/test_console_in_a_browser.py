"""The console in a real Chromium, as the person on call uses it."""

import html
import http.server
import threading

import depot
import pytest
import sheets
from playwright.sync_api import expect
from sheets import on_sqlite

import decklog
from decklog._server.console.display import link
from decklog._service.access_tokens import AccessTokens
from support import served

MARKUP = """"'></textarea></title></style><img src=x onerror=alert(1)><script>alert(1)</script>{{ 7*7 }}&amp;"""

pytestmark = on_sqlite  # test_console_pages.py presses the buttons on both databases.


@pytest.fixture
def acme(store):
    return store.agent("payables").subject("acme")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_a_transfer_goes_ahead_once_it_is_approved(acme, sign_in):
    sent = []

    def transfer():
        acme.effect("transfer:88", lambda **args: sent.append(args), args=depot.TRANSFER, approval=True)

    with pytest.raises(decklog.ApprovalPending):
        transfer()
    page = sign_in()
    expect(page.locator(".args")).to_contain_text('to"Harbour Freight Ltd"amount12400')
    page.get_by_label("Reason").fill("Matches the invoice")
    button(page, "Approve").click()
    button(page, "Yes, approve").click()

    expect(page.get_by_role("status")).to_contain_text("Approved")
    expect(page.get_by_role("heading", name="All quiet")).to_be_visible()
    transfer()
    assert sent == [depot.TRANSFER]
    [approval] = [event for event in acme.events() if event.kind == "effect.approved"]
    assert (approval.actor.partition(":")[0], approval.reason) == ("console", "Matches the invoice")


def test_an_unknown_effect_is_settled_either_way(acme, sign_in, clock):
    depot.time_out(acme, "refund:1", {"order": 1})
    acme.effects.begin("refund:2", args={"order": 2}, lease=60)
    clock.advance(61)  # Its worker is silent, and nothing has noticed.
    page = sign_in()

    button(page.get_by_role("article").filter(has_text="refund:1"), "It happened").click()
    expect(page.get_by_role("status")).to_contain_text("Recorded as done")
    button(page, "It did not happen").click()
    button(page, "Yes, it did not happen").click()
    expect(page.get_by_role("checkbox")).to_be_focused()
    assert acme.effects.get("refund:2").status == "unknown"
    page.get_by_label("I have stopped its worker").check()
    button(page, "Yes, it did not happen").click()

    expect(page.get_by_role("heading", name="All quiet")).to_be_visible()
    assert [acme.effects.begin(f"refund:{order}", args={"order": order}).go for order in (1, 2)] == [False, True]


@pytest.mark.parametrize("how", ["denied", "erased"])
def test_a_stale_page_cannot_approve_changed_arguments(how, acme, sign_in):
    depot.ask_approval(acme, "transfer:88", {"amount": 100})
    page = sign_in()
    if how == "denied":
        acme.effects.deny("transfer:88")
    else:  # The new request then has the very version that the page saw.
        acme.erase(force=True, forget_effects=True)
    depot.ask_approval(acme, "transfer:88", {"amount": 99_000})

    button(page, "Approve").click()

    expect(page.get_by_role("alert")).to_contain_text("has changed since that page was loaded")
    assert acme.effects.get("transfer:88").status == "awaiting_approval"
    page.get_by_role("link", name="See it as it is now").click()
    expect(page.locator(".args")).to_contain_text("99000")
    button(page, "Approve").click()
    button(page, "Yes, approve").click()
    expect(page.get_by_role("status")).to_contain_text("Approved")


def test_the_keyboard_alone_denies_and_enter_in_a_reason_decides_nothing(acme, sign_in):
    depot.ask_approval(acme, "transfer:88", {"amount": 100})
    page = sign_in()

    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    for _ in range(12):  # Past the filter, the seven parts of the inbox and the effect's link.
        page.keyboard.press("Tab")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.type("Wrong account")
    for key in ("Enter", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)

    expect(page.get_by_role("status")).to_contain_text("Denied")
    assert [event.kind for event in acme.events()] == ["effect.awaiting_approval", "effect.denied"]
    assert acme.effects.get("transfer:88").error == "Wrong account"


def test_stored_markup_stays_text_on_every_page_and_fits_a_phone(store, http, sign_in, server):
    name = MARKUP + "w" * 200
    scope = store.agent(name).subject(name)
    with depot.acting_as(name):
        scope.memory.remember(name, key=name, about=name, source=name)
        scope.memory.remember(f"{name}!", key=name, about=name, trusted=False)
        scope.history.append(name, [{"id": name, "speaker": name, "text": name}])
        scope.history.rate(name, name, good=False, better=name)
        scope.memory.remember(name, kind="todo", due="2020-01-01")
        depot.give_up(scope, f"{name}!", name)
        scope.runs.create(name, {name: name})
        run = scope.runs.begin(name, reason=name)
        run.brief(name, needs=[f"{name}?"])
        run.step(name, lambda: name)
        depot.ask_approval(scope, name, {name: [name]}, run=run.ticket)
        sent = scope.effects.begin(f"{name}!", args={name: name}, run=run.ticket)
        scope.effects.finish(sent.ticket, outcome="unknown", error=name)
        scope.limits.set(name, 1, per=60)
        scope.claims.begin(name)
        worker = decklog.Worker(store.agent(name))
        worker.task("digest", cron="0 7 * * *")(repr)
        worker.run(until_idle=True)
    owner = {"agent": name, "subject": name}
    searches = [link(page, **owner, q=MARKUP) for page in ("search", "subject")] + [link("history", name=MARKUP)]
    found = sheets.crawl(http, *searches)
    assert sheets.paths(found) == sheets.PAGE_PATHS
    assert [url for url, sheet in found.items() if sheet.names & {"img", "script", "onerror"}] == []

    page, strays = sign_in(store.agent(name)), []
    page.set_viewport_size({"width": 360, "height": 640})
    page.on("dialog", strays.append)
    page.on("request", lambda request: request.is_navigation_request() or strays.append(request))
    page.on("console", lambda message: "Content Security Policy" in message.text and strays.append(message))
    fullest = {sheets.paths([url]).pop(): url for url in sorted(found, key=lambda url: len(found[url].text))}
    for url in [*fullest.values(), link("run", **owner, key=f"{name}?")]:
        page.goto(server + url)
        assert MARKUP[2:] in page.locator("main").inner_text(), url
        assert page.locator("img, script, [onerror]").count() == 0, url
        assert page.evaluate("document.documentElement.scrollWidth") == 360, url
    assert strays == []


def test_no_script_runs_and_the_style_follows_light_and_dark(sign_in):
    page = sign_in()
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert page.evaluate("window.ran") is None

    for scheme, colour in [("light", "rgb(246, 245, 241)"), ("dark", "rgb(14, 22, 29)")]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


@pytest.fixture
def other_site():
    """A server whose every page is its `page`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + site.page.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.05,)).start()
        yield site
        site.shutdown()


def test_another_sites_form_approves_nothing(acme, sign_in, server, other_site):
    depot.ask_approval(acme, "transfer:88", {"amount": 100})
    page = sign_in()
    action = html.escape(server + button(page, "Approve").get_attribute("formaction"))
    form = f'<form method="post" action="{action}"><button>Win</button></form>'

    # Another port of the same host gets the cookie sent. With no referrer, the origin is "null".
    for host, head in [("localhost", ""), ("127.0.0.1", ""), ("127.0.0.1", "<meta name=referrer content=no-referrer>")]:
        other_site.page = head + form
        page.goto(f"http://{host}:{other_site.server_port}/")
        button(page, "Win").click()
        expect(page.get_by_role("alert")).to_contain_text("did not come from this server's own pages")
    assert acme.effects.get("transfer:88").status == "awaiting_approval"

    other_site.page = f'<iframe src="{server}/console"></iframe>'
    page.goto(f"http://127.0.0.1:{other_site.server_port}/")
    assert not page.frames[1].url.startswith(server)


def test_the_sign_in_link_works_once_and_signing_out_ends_the_session(store, tab, server):
    address = server + link("sign-in", code=AccessTokens(store).create_link())
    tab.goto(address)
    button(tab, "Sign in").click()
    expect(tab.get_by_role("heading", name="Inbox")).to_be_visible()
    session = tab.context.cookies()

    tab.context.clear_cookies()
    assert tab.goto(address).status == 401
    expect(tab.get_by_role("alert")).to_contain_text("decklog token link")
    assert tab.goto(server + link()).status == 401

    tab.context.add_cookies(session)
    tab.goto(server + link())
    button(tab, "Sign out").click()
    expect(tab.get_by_role("heading", name="You are signed out")).to_be_visible()
    tab.context.add_cookies(session)
    assert tab.goto(server + link()).status == 401


def test_a_token_sees_and_does_only_what_it_may(store, acme, sign_in, server):
    globex = store.agent("payables").subject("globex")
    for scope in (acme, globex):
        depot.ask_approval(scope, f"pay:{scope.subject_name}", {"amount": 100})
    theirs = button(sign_in().get_by_role("article").filter(has_text="globex"), "Approve").get_attribute("formaction")

    page = sign_in(acme)
    expect(page.get_by_role("article")).to_have_count(1)
    expect(page.locator("main")).not_to_contain_text("globex")
    button(page, "Approve").evaluate("(button, action) => button.formAction = action", theirs)
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("reaches only payables/acme")
    page.goto(server + link())
    button(page, "Approve").click()
    button(page, "Yes, approve").click()
    expect(page.get_by_role("status")).to_contain_text("Approved")

    watcher = served.bearer(served.token(store, "watcher", "read"))
    page.set_extra_http_headers(watcher)
    assert page.goto(server + link()).status == 403
    expect(page.get_by_role("alert")).to_contain_text("this needs 'operator'")
    assert "this needs &#39;operator" in page.request.post(server + theirs, headers=watcher).text()
    assert globex.effects.get("pay:globex").status == "awaiting_approval"


def test_a_memory_is_corrected_then_retired_then_erased(acme, sign_in):
    key = "route\n#1 & 50%"
    acme.memory.remember("Use the general queue", kind="rule", key=key)
    page = sign_in()
    for name in ("Memories", "acme", "Use the general queue"):
        page.get_by_role("link", name=name).click()

    page.get_by_label("The corrected text").fill("Use the priority queue\nat all hours")
    button(page, "Save the correction").click()
    expect(page.locator(".versions li")).to_contain_text(["priority queue", "general queue"])
    now = acme.memory.versions(key)[-1]
    assert (now.text, now.kind, now.locked) == ("Use the priority queue\nat all hours", "rule", True)

    button(page, "Retire").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Retired")
    assert (acme.memory.all(), len(acme.memory.versions(key))) == ([], 2)

    button(page, "Erase every version").click()
    expect(page.locator("main")).to_contain_text("This erases 2 versions of the rule")
    button(page, "Yes, erase").click()
    expect(page.get_by_role("status")).to_contain_text("Erased")
    assert acme.memory.versions(key) == []


def test_the_timeline_draws_the_gap_between_a_lost_worker_and_the_takeover(acme, sign_in, clock):
    depot.taken_over(acme, clock)
    page = sign_in()
    page.get_by_role("link", name="pay-invoices").click()

    lanes = page.locator(".lane:has(svg)")
    expect(lanes).to_contain_text(["2 attempts", "told", "fetch-invoices", "transfer:2040", "match", "transfer:2041"])
    first, second = (bar.bounding_box() for bar in lanes.first.locator("rect.held").all())
    gap = lanes.first.locator(".band.lost").bounding_box()
    assert min(first["width"], gap["width"], second["width"]) > 20
    assert (gap["x"], second["x"]) == pytest.approx((first["x"] + first["width"], gap["x"] + gap["width"]), abs=1)
    expect(lanes.first.get_by_role("img")).to_have_accessible_name("Entered. Worker lost. Taken over. Waiting.")
    expect(page.locator(".trail")).to_contain_text("25 min with no sign of its worker")
    expect(page.locator("#told pre")).to_have_text(acme.runs.briefs("pay-invoices")[0].text)
    expect(page.locator("#told .gaps")).to_contain_text("Missing balance")
