"""What is written stays what format 1 wrote, whatever the code calls it. An old worker that still runs reads it."""

import contextlib
import json
import os
import re
from dataclasses import dataclass

import pytest

import decklog
from decklog._effects import records as effect_records
from decklog._runtime import holders
from decklog._storage.rows import ScopedRow, Table
from decklog._storage.scopes import Address
from release.kept import put
from release.make_work_in_flight import customer, opened
from support.store_contents import tables


def test_attempts_holders_denials_and_gaps_are_written_as_format_1_wrote_them(url):
    with opened(url) as store:
        acme = customer(store)
        ticket = acme.runs.begin("r", lease=60).ticket
        begun = acme.effects.begin("pay", recover=decklog.Token(), run=ticket, lease=30)
        acme.effects.finish(begun.ticket, outcome="unknown")
        with contextlib.suppress(decklog.ApprovalPending):
            acme.effect("ask", dict, args={"to": "Zoë"}, approval=True)
        acme.effects.deny("ask", "no")
        gaps = acme.runs.resume(ticket).brief("pay").gaps
        with acme.claim("c"):
            stored = tables(url)
    effects = {row["key"]: row for row in stored["decklog_effects"]}
    leases = {row["name"]: row["holder"] for row in stored["decklog_leases"]}

    assert effects["pay"]["attempts"] == (
        f'[{{"id":"{begun.ticket[:24]}","number":1,'
        '"holder":{"actor":"ana","host":null,"pid":null,"file":null,"device":null,"inode":null},'
        '"duration":30000000,"expires_at":1800000030000000,"recover":"token:idempotency_key",'
        f'"run_ticket":"{ticket}","outcome":"unknown","over_at":1800000000000000,"cleared":false}}]'
    )
    assert effects["ask"]["denials"] == r'[["{\"to\":\"Zo\u00eb\"}", "no"]]'
    assert leases["r"] == '{"actor": "ana", "host": null, "pid": null, "file": null, "device": null, "inode": null}'
    assert re.fullmatch(
        rf'{{"actor": "ana", "host": ".+", "pid": {os.getpid()}, "file": "/.+", "device": \d+, "inode": \d+}}',
        leases["c"],
    )
    assert gaps
    assert json.loads(stored["decklog_briefs"][0]["gaps"]) == [[gap.kind, gap.about, gap.fix] for gap in gaps]


def test_what_format_1_wrote_is_written_back_byte_for_byte(url):
    put("in-flight-1", url)
    stored = tables(url)
    tried = [row["attempts"] for row in stored["decklog_effects"]]
    held = [row["holder"] for row in stored["decklog_leases"]]

    assert [effect_records.encode_attempts(effect_records.decode_attempts(text)) for text in tried] == tried
    assert [holders.encode(holders.decode(text)) for text in held] == held


@dataclass
class Renamed(ScopedRow):
    fingerprint: str
    job: str


def test_the_fields_of_a_row_can_be_renamed_and_reordered(store, url):
    table = Table("decklog_answers", Renamed, "run=job digest=fingerprint", key_length=2)
    scope, database = Address("agent", None), store._core.database

    database.write(lambda tx: table.save(tx, Renamed(scope, job="j", fingerprint="f")))

    assert tables(url)["decklog_answers"] == [{"scope": scope.id, "run": "j", "digest": "f"}]
    found = database.read(lambda tx: table.get(tx, scope, "j", "f"))
    assert (found.job, found.fingerprint) == ("j", "f")


def test_a_field_that_is_renamed_without_its_column_being_named_is_refused():
    with pytest.raises(TypeError, match="differ in digest, fingerprint"):
        Table("decklog_answers", Renamed, "run=job digest")
