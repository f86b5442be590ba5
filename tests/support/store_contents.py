"""Fills a scope with every kind of row, and inspects all that a store holds."""

import contextlib
import io
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import decklog
from decklog._export import exporter, restoring
from decklog._importing import importer
from decklog._learning import adapters
from decklog._memory import decisions
from decklog._service.access_tokens import AccessTokens
from decklog._service.conversations import SessionItems
from decklog._tracking import visits
from decklog._tracking.repository import Location
from decklog.integrations._dialogue import Dialogue, Turn
from decklog.integrations._replay import Slot
from support.models import Model
from support.stores import raw_connection


def populate(scope, word, folder):
    """Put `word` into every kind of row, and leave nothing open."""
    scope.memory.remember(f"The old plan is {word}", key=f"{word}-plan", at="2026-03-01T23:59:59.999999", reason=word)
    scope.memory.remember(f"The new plan is {word} gold", kind="rule", key=f"{word}-plan")
    scope.memory.remember(f"A page says {word}", trusted=False, source=word)
    scope.history.append(
        word, [{"speaker": word, "text": f"I am {word} 东京\u2028{n}", "id": str(n)} for n in range(3)]
    )
    SessionItems(scope, word).add([{"tool": word}], lambda item: None)
    scope.state.set(word, {word: 1.5})
    scope.said.record(f"We welcome {word}", key=word)
    AccessTokens(decklog.Store(scope._core)).create(word, role="agent", scope=scope)
    (tracked := folder / f"{word}.txt").write_text(word)
    with scope.claim(word), scope.run(word, reason=word) as run:
        run.track(tracked)
        run.note(f"Noted {word}", keep=True)
        run.brief(f"serve {word}")
        run.step(word, lambda: word)
        run.effect(f"pay:{word}", dict, args={word: word})
        run.result = word
    with scope.run(f"{word} again") as run:
        run.note(f"Half way with {word}")
        with contextlib.suppress(decklog.Looping):
            for _ in range(4):
                run.query(word, lambda: word)
        run.pause()


def populate_format_2(agent, word):
    """Put `word` into every kind of row that a worker, a model, a hook, an import or a person leaves."""
    scope, worker = agent.subject(word), decklog.Worker(agent)
    visit = (scope._address, Location(word, word), word, lambda visit: visit.tasks.append(["1", word]))
    scope._core.database.write(lambda tx: visits.update(tx, *visit))
    scope.limits.set(word, 10, per=3600)
    worker.task(f"daily {word}", cron="0 9 1 1 *")(repr)

    @worker.task(word)
    def wait_for_everything(run):
        Dialogue(scope, [Turn("user", word, word)], 2000, word).brief()
        Slot(run, word).save(word, word)
        run.effect(f"spend:{word}", dict, spends={word: 10})
        with contextlib.suppress(decklog.OverLimit):
            run.effect(f"spend more:{word}", dict, spends={word: 1})
        with contextlib.suppress(decklog.ApprovalPending):
            run.effect(f"ask:{word}", dict, approval=True)
        run.wait_for(word)
        run.sleep(word, 3600)

    scope.runs.create(f"{word}:1")
    scope.runs.signal(f"{word}:1", word, word)
    worker.run(until_idle=True)
    with tempfile.TemporaryDirectory() as folder:
        (note := Path(folder, "MEMORY.md")).write_text(f"- A note says {word}")
        importer.import_paths([note], lambda: scope._core, scope._address, named=True, embed=False, progress=print)
    contested = scope.memory.remember(f"A model wants {word} forgotten")
    Model(scope).forget(contested.id)
    decisions.keep(scope._core, scope._address, [contested.id], word)
    scope.history.append("rated", [{"speaker": who, "text": word, "id": who} for who in ("user", "assistant")])
    scope.history.rate("rated", "assistant", good=False, better=f"More {word}")
    scope._core.database.write(lambda tx: adapters.record(tx, scope._address, "1", "/adapter", "tiny", []))
    keep_a_draft(scope, word)


def keep_a_draft(scope, word):
    """Store what a person has typed into a form of the console."""
    from decklog._server.console.actions import submissions  # It is slow to import, and few tests need it.

    draft = submissions.Submission(word, scope._address, "run/cancel", f"key={word}", {"reason": word})
    view = SimpleNamespace(caller=SimpleNamespace(name="ana"))
    scope._core.database.write(lambda tx: submissions.save(tx, view, draft))


def leave_unknown(scope, key, **options):
    def time_out(**args):
        raise TimeoutError

    with contextlib.suppress(TimeoutError):
        scope.effect(key, time_out, **options)


def never(**args):
    raise AssertionError("the effect was sent again")


def exported(store, **narrowing):
    out = io.BytesIO()
    exporter.export(store._core, out, **narrowing)
    return out.getvalue()


def restore(store, content, folder):
    (path := folder / "restored.jsonl").write_bytes(content)
    return restoring.restore(store._core, path)


def tables(url):
    """Every table that the database has, as a list of rows by column."""
    query = (
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        if url.startswith("postgresql://")
        else "SELECT name FROM sqlite_master WHERE type = 'table'"
    )
    found = {}
    with raw_connection(url) as connection:
        for (name,) in connection.execute(query).fetchall():
            cursor = connection.execute(f"SELECT * FROM {name}")
            found[name] = [dict(zip([each[0] for each in cursor.description], row, strict=True)) for row in cursor]
    return found


def traces(url, word):
    """The tables and files in which the word, or the index's code for it, is still to be found."""
    from decklog._search import analyser

    (code,) = map(analyser.term_code, analyser.terms(word))
    found = []
    for name, rows in tables(url).items():
        if any(word in repr(row).lower() or code in bytes(row.get("terms") or b"") for row in rows):
            found.append(name)
    if not url.startswith("postgresql://"):
        # In another process, since closing the file here would drop this one's locks on it.
        found += subprocess.run(
            ["grep", "-ils", word, url, f"{url}-wal"], capture_output=True, text=True
        ).stdout.split()
    return found


def orphans(url):
    """The tables with a row whose scope, run, conversation or document is gone."""
    stored = tables(url)

    def keys(table, *columns):
        return {tuple(row[column] for column in columns) for row in stored[f"decklog_{table}"]}

    named, erased = keys("scopes", "scope") | {("",)}, keys("erasures", "scope")
    documents = {
        (scope, corpus, seq)
        for corpus, table in (("memory", "memories"), ("history", "messages"), ("said", "said"))
        for scope, seq in keys(table, "scope", "seq")
    }
    holds = {
        "entries": keys("entries", "scope", "corpus", "doc") <= documents,
        "indexes": keys("indexes", "scope", "corpus") == keys("entries", "scope", "corpus"),
        "conversations": keys("conversations", "scope", "id") == keys("messages", "scope", "conversation"),
    }
    for part in ("steps", "notes", "briefs", "answers", "timers", "signals", "effect_waiters", "limit_waiters"):
        holds[f"{part} of runs"] = keys(part, "scope", "run") <= keys("runs", "scope", "key")
    rated = keys("ratings", "scope", "conversation", "message") | keys(
        "rated_messages", "scope", "conversation", "message"
    )
    holds["messages of ratings"] = rated <= keys("messages", "scope", "conversation", "id")
    holds["rated messages"] = keys("rated_messages", "scope", "rating") == keys("ratings", "scope", "id")
    for table in (name.removeprefix("decklog_") for name in stored if name != "decklog_meta"):
        owners = named | erased if table in ("erasures", "remnants", "spending", "adapters", "events") else named
        holds[f"scope of {table}"] = keys(table, "scope") <= owners
    return [name for name, valid in holds.items() if not valid]
