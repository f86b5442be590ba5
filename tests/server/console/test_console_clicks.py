"""The console's rules as a browser meets them: double clicks, a slow line, the back button, a phone and a proxy."""

import contextlib
import select
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from urllib.parse import urlsplit

import depot
import pytest
from playwright.sync_api import expect
from sheets import on_postgres, on_sqlite

import decklog
from decklog._server.console.display import link
from decklog._service.access_tokens import AccessTokens
from support import served

HOST = "console.example.test"
TYPED = '  受付番号 2026.1200 <b>&amp; "مرحبا" '


@pytest.fixture
def acme(store):
    return store.agent("payables").subject("acme")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card(page, key):
    return page.get_by_role("article").filter(has=page.get_by_role("link", name=key, exact=True))


def statuses(scope):
    return [effect.status for effect in scope.effects.all()]


def double_click(page, target, gap):
    """Click twice on one spot, as a hand does, whatever has come to lie there by then."""
    target.hover()  # This waits until the page takes clicks.
    box = target.bounding_box()
    spot = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2, "button": "left", "clickCount": 1}
    mouse = page.context.new_cdp_session(page)
    for pause in (gap, 0):
        pressed_at = time.monotonic()
        for kind in ("mousePressed", "mouseReleased"):
            mouse.send("Input.dispatchMouseEvent", {"type": kind, **spot})
        time.sleep(max(0, pressed_at + pause - time.monotonic()))
    mouse.detach()


@contextlib.contextmanager
def relay(server, *, delay=0.0, tls=None):
    """The port of a proxy that passes on every byte, with no header added, and holds each answer for `delay`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                near = stack.enter_context(tls.wrap_socket(self.request, server_side=True)) if tls else self.request
                far = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(server).port)))
                while True:
                    source = select.select([near, far], [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        return
                    time.sleep(delay if data.startswith(b"HTTP/") else 0)
                    (far if source is near else near).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.05,)).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()


@on_sqlite
def test_a_double_click_decides_one_card_however_far_apart_its_clicks_are(acme, sign_in):
    gaps = (0, 0.1, 0.2, 0.3, 0.4)
    for number in range(len(gaps) + 1):
        depot.ask_approval(acme, f"pay-{number}", {"amount": number})
    page = sign_in()

    for number, gap in enumerate(gaps):
        double_click(page, button(card(page, f"pay-{number}"), "Deny"), gap)
        expect(page.get_by_role("status")).to_contain_text(f"Denied pay-{number}, with amount {number}")

    assert statuses(acme) == ["denied"] * len(gaps) + ["awaiting_approval"]


@on_sqlite
def test_a_page_that_follows_a_click_takes_none_at_first_even_with_reduced_motion(acme, sign_in):
    depot.ask_approval(acme, "pay", {"amount": 1})
    page = sign_in()
    page.emulate_media(reduced_motion="reduce")
    on_top = """(button, ms) => {
        const [shield] = document.getElementsByClassName("shield"), box = button.getBoundingClientRect();
        shield.replaceWith(shield.cloneNode());  // A copy starts from the beginning.
        document.getAnimations()[0].currentTime = ms;
        return document.elementFromPoint(box.x + 5, box.y + 5) === button;
    }"""

    double_click(page, button(page, "Approve"), 0.25)

    yes = button(page, "Yes, approve")
    assert [yes.evaluate(on_top, ms) for ms in (0, 500, 700)] == [False, False, True]
    expect(yes).not_to_be_focused()
    assert statuses(acme) == ["awaiting_approval"]
    page.emulate_media(reduced_motion="null")


@on_postgres
def test_on_a_slow_line_a_second_click_signs_in_and_approves_once_and_says_so(store, acme, tab, server):
    for key in ("pay-0", "pay-1"):
        depot.ask_approval(acme, key, {"amount": 100})
    with relay(server, delay=0.3) as port:
        tab.goto(f"http://127.0.0.1:{port}" + link("sign-in", code=AccessTokens(store).create_link()))
        double_click(tab, button(tab, "Sign in"), 0.2)
        button(card(tab, "pay-0"), "Approve").click()
        double_click(tab, button(tab, "Yes, approve"), 0.2)

        expect(tab.get_by_role("status")).to_contain_text("Approved pay-0, with amount 100")
    assert [event.key for event in acme.events() if event.kind == "effect.approved"] == ["pay-0"]


@on_sqlite
def test_typed_text_survives_a_question_and_the_back_button_and_stays_with_its_own_card(acme, sign_in):
    for number in range(3):
        depot.ask_approval(acme, f"pay-{number}", {"amount": number})
    page = sign_in()
    card(page, "pay-1").get_by_label("Reason").fill(TYPED)
    button(card(page, "pay-1"), "Approve").click()
    expect(page.get_by_label("Reason")).to_have_value(TYPED)
    acme.effects.deny("pay-0")  # The cards move up.

    for go_back in (page.go_back, page.get_by_role("link", name="Go back").click):
        go_back()
        expect(card(page, "pay-1").get_by_label("Reason")).to_have_value(TYPED)
        expect(card(page, "pay-2").get_by_label("Reason")).to_have_value("")
        button(card(page, "pay-1"), "Approve").click()

    button(page, "Yes, approve").click()
    expect(page.get_by_role("status")).to_contain_text("Approved pay-1")
    page.go_back()
    expect(page.get_by_role("status")).to_contain_text("Approved pay-1")
    assert [event.reason for event in acme.events() if event.kind == "effect.approved"] == [TYPED.strip()]


@on_sqlite
def test_on_a_phone_a_decision_far_down_keeps_its_place_with_its_notice_in_sight(store, sign_in):
    scope = store.agent("応援").subject("شركة" * 30)
    keys = [f"払い戻し{'x' * 120}-{number}" for number in range(8)]
    for key in keys:
        depot.time_out(scope, key, {"宛先": "株式会社" * 40, "amount": 5})
    page = sign_in()
    page.set_viewport_size({"width": 360, "height": 640})

    button(card(page, keys[5]), "It did not happen").click()
    expect(page.get_by_role("article")).to_contain_text("amount 5")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    button(page, "Yes, it did not happen").click()

    expect(button(page, "Undo")).to_be_in_viewport(ratio=1)
    expect(card(page, keys[6])).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    button(card(page, keys[7]), "It happened").click()  # No card follows the last one.
    expect(page.get_by_role("status")).to_contain_text("Recorded as done")
    expect(card(page, keys[6])).to_be_in_viewport()


@on_sqlite
def test_the_keyboard_alone_approves_and_enter_held_down_does_not(acme, sign_in):
    depot.ask_approval(acme, "pay", {"amount": 1})
    page = sign_in()
    button(page, "Approve").press("Enter")
    expect(page.get_by_role("heading", name="Approve this effect?")).to_be_visible()
    page.keyboard.press("Enter")
    page.get_by_label("Reason").press("Enter")
    assert statuses(acme) == ["awaiting_approval"]

    for key in ("Tab", "ArrowDown", "Tab", "Enter"):
        page.keyboard.press(key)

    expect(page.get_by_role("status")).to_contain_text("Approved pay")
    expect(page.locator(".granted")).to_contain_text("expires in 60 min")


@on_postgres
def test_behind_tls_under_a_name_a_question_from_one_server_is_answered_at_another(
    url, store, clock, acme, tab, tmp_path
):
    pem = tmp_path / "proxy.pem"
    make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={HOST}".split()
    subprocess.run([*make, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    depot.ask_approval(acme, "pay", {"amount": 1})
    with contextlib.ExitStack() as stack:
        stores = [store, stack.enter_context(decklog.open(url, clock=clock))]
        servers = [stack.enter_context(served.in_thread(each, hosts=[HOST])) for each in stores]
        first, second = (f"https://{HOST}:{stack.enter_context(relay(each, tls=tls))}" for each in servers)

        tab.goto(first + link("sign-in", code=AccessTokens(store).create_link()))
        button(tab, "Sign in").click()
        tab.get_by_label("Reason").fill("Matches")
        button(tab, "Approve").click()
        tab.wait_for_url("**/question?*")
        tab.goto(tab.url.replace(first, second))
        expect(tab.get_by_label("Reason")).to_have_value("Matches")
        button(tab, "Yes, approve").click()

        expect(tab.get_by_role("status")).to_contain_text("Approved pay")
        assert [(each["secure"], each["httpOnly"], each["domain"]) for each in tab.context.cookies()] == [
            (True, True, HOST)
        ]
