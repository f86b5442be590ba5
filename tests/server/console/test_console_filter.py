"""The filter finds a customer by part of a name, and never widens what a caller may see."""

import re

import depot
import pytest
from sheets import on_sqlite, read

from decklog._server.console.display import link
from support import served

NAMES = ["acme", "acme-eu", "ACME", "Müller & Söhne", "Straße 7", "ΟΔΟΣ", "Işık", "東京商事", "100%_off"]


@pytest.fixture(autouse=True)
def _customers(store):
    for number, name in enumerate(NAMES):
        scope = store.agent("support").subject(name)
        scope.runs.create(f"job-{number}")
        depot.ask_approval(scope, f"job-{number}", {})


def found(http, page="runs", **query):
    return {NAMES[int(number)] for number in re.findall(r"job-(\d+)", read(http, link(page, **query)).text)}


def test_part_of_a_name_is_found_in_any_letter_case(http):
    expected = {
        "acme": {"acme", "acme-eu", "ACME"},
        " E-EU ": {"acme-eu"},
        "MULLER": {"Müller & Söhne"},
        "mu\u0308ller": {"Müller & Söhne"},
        "STRASSE": {"Straße 7"},
        "οδος": {"ΟΔΟΣ"},
        "IŞIK": {"Işık"},
        "京商": {"東京商事"},
        "%": {"100%_off"},
        "a_me": set(),
    }
    for page in ("", "runs"):
        assert {typed: found(http, page, subject=typed, agent="SUPP", part=1) for typed in expected} == expected


@on_sqlite
def test_a_link_to_one_customer_shows_no_other(http):
    assert found(http, agent="support", subject="acme") == {"acme"}
    assert found(http, subject="Acme-") == {"acme-eu"}


@on_sqlite
def test_a_bound_name_is_never_taken_as_a_part(store, connect):
    store.agent("support-2").subject("acme").runs.create("job-3")
    own = connect(served.token(store, "bo", "operator", "support", "acme"))
    of_agent = connect(served.token(store, "cy", "operator", "support"))

    assert found(own, part=1) == found(own, subject="acme", part=1) == {"acme"}
    assert own.get(link("runs", subject="acm", part=1)).status_code == 403
    assert found(of_agent, subject="acm", part=1) == {"acme", "acme-eu", "ACME"}
