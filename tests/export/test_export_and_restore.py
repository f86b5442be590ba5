import io
import itertools
import json
import re
import time

import pytest
from hypothesis import given, settings, strategies as st

import decklog
from decklog._export import exporter
from decklog._storage import batches
from decklog._storage.tables import TABLES
from support.store_contents import exported, leave_unknown, never, orphans, populate, populate_format_2, restore, tables
from support.workers import ask_approval


@pytest.fixture
def source(tmp_path):
    with decklog.open(tmp_path / "source.db") as source:
        yield source


def acme(store):
    return store.agent("triage").subject("acme")


def fill(store, folder):
    populate(acme(store), "zanzibar", folder)
    populate(store.agent("triage"), "quixote", folder)
    populate_format_2(store.agent("triage"), "acme")
    leave_unknown(acme(store), "refund")
    store.agent("triage").subject("gone").effect("pay", dict)
    store.agent("triage").subject("gone").erase()


def test_a_store_moves_between_databases_and_time_zones_unchanged(
    source, postgres_url, sqlite_url, tmp_path, monkeypatch
):
    fill(source, tmp_path)
    first = exported(source)
    kinds = {json.loads(line).get("record") for line in first.decode().splitlines()}
    assert kinds >= {table.record for table in TABLES}

    content = first
    for url, zone in ((postgres_url, "Pacific/Kiritimati"), (sqlite_url, "America/Los_Angeles")):
        with monkeypatch.context() as patch, decklog.open(url) as moved:
            patch.setenv("TZ", zone)
            time.tzset()
            counts = restore(moved, content, tmp_path)
            assert (counts["conversations"], counts["messages"]) == (3, 8)
            assert restore(moved, content, tmp_path) == dict.fromkeys(counts, 0)
            content = exported(moved)
            assert content == first
            assert orphans(url) == []
            assert acme(moved).history.search("zanzibar") == acme(source).history.search("zanzibar") != []
            assert acme(moved).memory.recall("plan") == acme(source).memory.recall("plan") != []
            assert acme(moved).memory.all() == acme(source).memory.all()
            assert acme(moved).history.conversations() == acme(source).history.conversations()
            assert acme(moved).said.check("We welcome zanzibar").level == "repeat"
            assert acme(moved).effect("pay:zanzibar", never, args={"zanzibar": "zanzibar"}) == {"zanzibar": "zanzibar"}
            assert moved.agent("triage").subject("gone").effect("pay", never) is None
            with pytest.raises(decklog.NeedsReview):
                acme(moved).effect("refund", never)
        time.tzset()


def test_an_agents_export_has_its_subjects_even_the_erased(source, store, tmp_path):
    fill(source, tmp_path)
    source.agent("sales").subject("acme").memory.remember("Of another agent")

    restore(store, exported(source, agent="triage"), tmp_path)

    assert [(scope.agent_name, scope.subject_name) for scope in store.scopes()] == [
        ("triage", None),
        ("triage", "acme"),
    ]
    assert store.agent("triage").subject("gone").effect("pay", never) is None
    assert exported(source, agent="triage", subject="acme").count(b'"record":"scope"') == 1
    with pytest.raises(decklog.NotFound):
        exported(source, agent="triag")


def test_an_export_is_one_snapshot_and_blocks_no_writer(store):
    acme(store).memory.remember("Before")
    before = exported(store)

    class Meddling(io.BytesIO):
        def write(self, line):
            acme(store).memory.remember(f"During {self.tell()}")
            return super().write(line)

    exporter.export(store._core, out := Meddling())
    assert out.getvalue() == before


def test_tokens_are_the_same_after_a_move(source, store, tmp_path):
    def send(idempotency_key):
        return idempotency_key

    leave_unknown(acme(source), "in doubt", recover=decklog.Token())
    restore(store, exported(source), tmp_path)

    for key in ("in doubt", "sent after the export"):
        assert acme(source).effect(key, send, recover=decklog.Token()) == acme(store).effect(
            key, send, recover=decklog.Token()
        )


def test_a_worker_of_the_old_store_counts_as_alive_until_it_dies(source, store, tmp_path, children):
    worker = children.python(
        """
        import decklog, sys
        decklog.open(sys.argv[1]).agent("a").effect("pay", lambda: input("calling\\n"))
        """,
        tmp_path / "source.db",
    )
    worker.read_line()
    restore(store, exported(source), tmp_path)
    probe = decklog.Probe(decklog.Absent, settle=0)

    with pytest.raises(decklog.Busy):
        store.agent("a").effect("pay", never, recover=probe)
    worker.kill()
    assert store.agent("a").effect("pay", lambda: "sent", recover=probe) == "sent"


class TestMerging:
    STATES = ("absent", "failed", "unknown", "done", "erased unknown", "erased done")

    @staticmethod
    def bring_to(state, scope):
        if state.endswith("done"):
            scope.effect("pay", dict)
        elif state != "absent":
            leave_unknown(scope, "pay", safe_errors=(TimeoutError,) if state == "failed" else ())
        if state.startswith("erased"):
            scope.erase(force=True)

    def test_what_either_side_did_or_may_have_done_is_not_sent_again(self, source, store, url, tmp_path):
        pairs = list(itertools.product(self.STATES, repeat=2))
        for pair in pairs:
            for state, side in zip(pair, (source, store), strict=True):
                self.bring_to(state, side.agent("a").subject(repr(pair)))

        restore(store, exported(source), tmp_path)

        assert orphans(url) == []
        for pair in pairs:
            scope = store.agent("a").subject(repr(pair))
            if "done" in repr(pair):
                scope.effect("pay", never)
            elif "unknown" in repr(pair):
                with pytest.raises(decklog.NeedsReview):
                    scope.effect("pay", never)
            else:
                assert scope.effect("pay", lambda: "sent") == "sent"

    @pytest.mark.parametrize("ours", ["absent", "failed", "unknown"])
    def test_an_attempt_in_doubt_brings_its_age_and_keeps_our_reading_stale(self, url, tmp_path, clock, ours):
        with decklog.open(tmp_path / "source.db", clock=clock) as source, decklog.open(url, clock=clock) as store:
            leave_unknown(acme(source), "pay", invalidates=["balance"])
            clock.advance(3600)
            self.bring_to(ours, acme(store))
            acme(store).state.set("balance", 100)

            restore(store, exported(source), tmp_path)

            effect = acme(store).effects.get("pay")
            assert effect.since == acme(source).effects.get("pay").since
            assert acme(store).state.get("balance").stale
            assert acme(store).state.set("balance", 100).stale
            acme(store).effects.resolve("pay", happened=True, version=effect.version)
            assert not acme(store).state.set("balance", 60).stale

    def test_a_token_ages_from_the_first_request_of_either_side(self, url, tmp_path, clock):
        token = decklog.Token(ttl=100)
        with decklog.open(tmp_path / "source.db", clock=clock) as source, decklog.open(url, clock=clock) as store:
            restore(store, exported(source), tmp_path)  # Both now derive the same tokens.
            for side in (source, store):
                leave_unknown(acme(side), "pay", recover=token)
                clock.advance(60)

            restore(store, exported(source), tmp_path)

            with pytest.raises(decklog.NeedsReview, match="token has expired"):
                acme(store).effect("pay", never, recover=token)

    def test_the_stopwatch_of_our_attempts_does_not_time_theirs(self, source, store, url, tmp_path):
        for side in (source, store):
            leave_unknown(acme(side), "pay", recover=decklog.Token())
        (before,) = tables(url)["decklog_effects"]

        restore(store, exported(source), tmp_path)

        (after,) = tables(url)["decklog_effects"]
        assert None not in (before["over_mark"], before["token_mark"])
        assert (after["over_mark"], after["token_mark"]) == (None, None)

    @pytest.mark.parametrize("erased_there", [True, False])
    def test_an_approval_of_an_erased_effect_matches_no_later_one(self, source, store, tmp_path, erased_there):
        erasing, other = (source, store) if erased_there else (store, source)
        ask_approval(acme(erasing), "pay", amount=1)
        seen = acme(erasing).effects.get("pay").version
        acme(erasing).erase(forget_effects=True, force=True)
        acme(other).memory.remember("Something to erase")
        acme(other).erase()
        if not erased_there:
            ask_approval(acme(source), "pay", amount=1_000)

        restore(store, exported(source), tmp_path)

        ask_approval(acme(store), "pay", amount=1_000)
        with pytest.raises(decklog.VersionConflict):
            acme(store).effects.approve("pay", version=seen)

    def test_an_effect_cannot_bring_a_hold_on_the_readings_of_another_scope(self, source, store, tmp_path):
        leave_unknown(acme(source), "pay", invalidates=["balance"])
        content = re.sub(rb'("invalidates":"\[\[\\")[^\\]+', rb"\1elsewhere", exported(source))

        with pytest.raises(decklog.InvalidInput, match="invalidates a reading of another scope"):
            restore(store, content, tmp_path)

    def test_importing_again_does_not_undo_a_decision(self, source, store, tmp_path):
        leave_unknown(acme(source), "pay")
        restore(store, content := exported(source), tmp_path)
        acme(store).effects.resolve("pay", happened=False, version=acme(store).effects.get("pay").version)

        assert restore(store, content, tmp_path)["differing"] == 1
        assert (acme(store).effects.get("pay").status, acme(store).alerts()) == ("failed", [])

    def test_both_sides_keep_their_memories_messages_and_fences(self, source, store, url, tmp_path):
        for side, name, day in ((source, "theirs", 2), (store, "ours", 1)):
            acme(side).memory.remember(name, key="newer", at=f"2026-01-0{day}")
            acme(side).memory.remember(name, key="locked", at=f"2026-01-0{day}", locked=side is store)
            acme(side).history.append("talk", [{"speaker": "ana", "text": name, "at": f"2026-01-0{day}"}])
            for _ in range(day):
                with acme(side).claim("deploy"):
                    pass

        restore(store, exported(source), tmp_path)

        assert [each.text for each in acme(store).memory.versions("newer")] == ["ours", "theirs"]
        assert [each.text for each in acme(store).memory.versions("locked")] == ["theirs", "ours"]
        assert [(each.messages, each.last_at.day) for each in acme(store).history.conversations()] == [(2, 2)]
        assert (acme(store).claims.begin("deploy").fence, orphans(url)) == (3, [])


def test_an_interrupted_restore_is_finished_by_running_it_again(source, store, tmp_path, monkeypatch):
    acme(source).history.append("talk", [{"speaker": "ana", "text": f"word{n}"} for n in range(1100)])
    content, write, steps = exported(source), batches.write, itertools.count()

    def interrupted(*args, **options):
        if next(steps) == 2:
            raise KeyboardInterrupt
        return write(*args, **options)

    monkeypatch.setattr(batches, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        restore(store, content, tmp_path)

    assert restore(store, content, tmp_path)["messages"] == 600
    assert exported(store) == content
    assert acme(store).history.search("word7")[0].text == "word7"


def test_a_byte_order_mark_crlf_and_blank_lines_change_nothing(source, store, tmp_path):
    fill(source, tmp_path)
    restore(store, b"\xef\xbb\xbf" + (content := exported(source)).replace(b"\n", b"\r\n \r\n"), tmp_path)
    assert exported(store) == content


DAMAGE = {
    "cut short": lambda content: content[: content.rindex(b'{"record":"end"')],
    "not JSON": lambda content: content[:-9],
    "should end after": lambda content: b"".join(line for line in content.splitlines(True) if b'"step"' not in line),
    "goes on after": lambda content: content + content,
    "heading": lambda content: b"",
    "UTF-8": lambda content: content.replace(b"We welcome", b"\xff"),
    "`status` of the effect": lambda content: content.replace(b'"status":"unknown"', b'"status":"new"'),
    "`attempts`": lambda content: content.replace(b"holder\\", b"owner\\"),
    "`attempts` of": lambda content: content.replace(b'outcome\\":\\"unknown', b'outcome\\":\\"unknwon'),
    "`denials`": lambda content: content.replace(b'"denials":"[]"', b'"denials":"[true]"'),
    "`shown`": lambda content: content.replace(b'"shown":"[', b'"shown":"[[],'),
    "`holder`": lambda content: content.replace(b'"holder":null', b'"holder":"{\\"actor\\":1}"'),
    "`text`": lambda content: content.replace(b"We welcome", b"\\u0000"),
    "`first_at`": lambda content: content.replace(b'"first_at":', b'"first_at":999'),
    "lacks `speaker`": lambda content: content.replace(b'"speaker"', b'"sayer"'),
    "does not match": lambda content: content.replace(b'"subject":"acme"', b'"subject":"other"'),
    "no kind of record": lambda content: content.replace(b'"record":"lease"', b'"record":"token"'),
}


def test_a_damaged_file_is_refused_with_place_and_cause_and_changes_nothing(source, store, tmp_path):
    fill(source, tmp_path)
    content, before = exported(source), exported(store)
    for cause, damage in DAMAGE.items():
        with pytest.raises(decklog.InvalidInput, match=rf"restored.jsonl is damaged at line \d+: .*{cause}"):
            restore(store, damage(content), tmp_path)
    with pytest.raises(decklog.InvalidInput, match="Upgrade"):
        restore(store, content.replace(b'"decklog":2', b'"decklog":3'), tmp_path)
    assert exported(store) == before


def test_any_field_with_any_value_is_restored_or_refused_whole(source, tmp_path):
    fill(source, tmp_path)
    lines, numbers = exported(source).splitlines(), itertools.count()
    junk = st.sampled_from([None, True, -1, 2**63, 1.5, "", "[]", "{}", "[{}]", "null", "\ud800", [], {}])

    @settings(max_examples=25)
    @given(st.integers(0, len(lines) - 1), st.integers(0, 20), junk)
    def check(place, field, value):
        fields = json.loads(lines[place])
        fields[list(fields)[field % len(fields)]] = value
        content = b"\n".join([*lines[:place], json.dumps(fields).encode(), *lines[place + 1 :]])
        with decklog.open(tmp_path / f"{next(numbers)}.db") as target:
            try:
                restore(target, content, tmp_path)
            except decklog.InvalidInput:
                assert target.scopes() == []
            else:
                assert len(target.scopes()) == 2

    check()
