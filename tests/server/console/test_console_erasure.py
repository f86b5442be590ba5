"""What the console's erase buttons take, and what they leave."""

import pytest
from sheets import on_sqlite, press, read

from decklog._server.console.display import link

ACME = {"agent": "support", "subject": "acme"}


@pytest.fixture
def acme(store):
    return store.agent("support").subject("acme")


@on_sqlite
def test_a_corrected_memory_without_a_key_is_erased_with_its_first_wording(acme, http):
    first = acme.memory.remember("The word is zanzibar")
    press(http, read(http, link("memory", **ACME, id=first.id)), "Save the correction", text="The word is secret")
    page = read(http, link("memory", **ACME, id=acme.memory.all()[0].id))
    assert "zanzibar" in page.text

    press(http, page, "Erase every version", sure="on")

    assert not acme.memory.all()
    assert "zanzibar" not in read(http, link("subject", **ACME, past=1)).text


@on_sqlite
def test_every_version_means_those_about_the_same_person(acme, http):
    acme.memory.remember("Samir has 5550123", key="phone", about="Samir")
    for number in ("5550100", "5550101"):
        last = acme.memory.remember(f"Milton has {number}", key="phone", about="Milton")
    page = read(http, link("memory", **ACME, id=last.id))
    assert ("5550100" in page.text, "Samir" in page.text) == (True, False)

    press(http, page, "Erase every version", sure="on")

    assert [memory.about for memory in acme.memory.versions("phone")] == ["Samir"]


def test_rest_narrows_an_erasure_and_follows_versions(acme, http):
    for about, number in (("Samir", "5550123"), ("Samir", "5550124"), ("Milton", "5550100")):
        acme.memory.remember(f"{about} has {number}", key="phone", about=about)

    def erased(**named):
        return http.post("/v1/memory/erase", params=ACME, json=named).json()

    assert erased(key="phone", about="Milton") == {"count": 1}
    assert erased(id=acme.memory.all()[0].id, versions=True) == {"count": 2}
