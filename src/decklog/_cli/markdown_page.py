"""Writes the memories in force as a Markdown page. It names no id and no time of export, so that diffs stay small."""

import re
from collections.abc import Iterator
from datetime import tzinfo
from typing import BinaryIO

from decklog._cli import render
from decklog._core import Core
from decklog._export import exporter
from decklog._importing.sources.markdown import EXPORT_MARK
from decklog._memory import memories
from decklog._memory.memories import NEVER, MemoryRow
from decklog._storage import Address, Transaction, values, zones
from decklog.errors import Refused

# A summary is left out, since it tells of one run and lasts a week.
_HEADINGS = {
    "rule": "Rules",
    "correction": "Corrections",
    "preference": "Preferences",
    "todo": "To do",
    "fact": "Facts",
    "belief": "Beliefs",
    "mention": "Mentions",
}
# Only what could be taken for markup is escaped, so that the page also reads well as plain text. In CLAUDE.md, a word
# that begins with "@" names a file to include.
_INLINE_MARKUP = re.compile(r"[\\`*\[\]<|~$]|&(?=#?\w+;)|(?<![^\W_])[_@]|_(?![^\W_])")
_BLOCK_MARKUP = re.compile(r"^(\d+(?=[.)])|(?=[-+#>=:]))")


def export(core: Core, out: BinaryIO, *, agent: str | None = None, subject: str | None = None) -> dict[str, int]:
    """Write the page for the store, or for one agent or subject, and count its memories."""

    def read(tx: Transaction) -> dict[Address, list[MemoryRow]]:
        named = filter(None, exporter.choose_scopes(tx, agent, subject).values())
        condition = "ended_at IS NULL AND expires_at > ? AND kind <> 'summary'"
        return {scope: memories.select_where(tx, scope, condition, tx.now) for scope in named}

    by_scope = core.database.read(read)
    try:
        out.write(f"{EXPORT_MARK}\n\n# Memory\n".encode())
        for scope, found in by_scope.items():
            out.writelines(f"{line}\n".encode() for line in _scope_lines(scope, found, core.zone))
        out.flush()
    except OSError as error:
        raise Refused(f"The page could not be written: {error.strerror}. Mend that, and export again.") from error
    return {"memories": sum(memory.trusted for found in by_scope.values() for memory in found)}


def _scope_lines(scope: Address, found: list[MemoryRow], zone: tzinfo) -> Iterator[str]:
    if not found:
        return
    title = f"Agent {_escape(scope.agent)}" + ("" if scope.subject is None else f", subject {_escape(scope.subject)}")
    yield from ("", "## " + title.replace("#", "\\#"))
    # An agent may be given the page as its instructions, so it has nothing that nobody has vouched for.
    trusted = sorted((memory for memory in found if memory.trusted), key=lambda each: (each.at, each.text, each.slot))
    if len(trusted) < len(found):
        yield from ("", f"Untrusted memories left out: {len(found) - len(trusted):,}.")
    for kind, heading in _HEADINGS.items():
        if items := [_item(memory, zone) for memory in trusted if memory.kind == kind]:
            yield from ("", f"### {heading}", "", *items)


def _item(memory: MemoryRow, zone: tzinfo) -> str:
    def day(moment: int) -> str:
        return zones.local_time(values.to_datetime(moment), zone).date().isoformat()

    names = {"key": memory.key, "about": memory.about, "held by" if memory.kind == "belief" else "from": memory.source}
    details = [day(memory.at), *(f"{label} {_escape(name)}" for label, name in names.items() if name is not None)]
    details += ["locked"] * memory.locked + ["written by a model"] * memory.is_by_model
    details += [] if memory.due_at is None else [f"due {day(memory.due_at)}"]
    details += [] if memory.expires_at == NEVER else [f"until {day(memory.expires_at)}"]
    lines = (_BLOCK_MARKUP.sub(r"\1\\", _escape(line.strip())) for line in memory.text.strip().split("\n"))
    return "- " + "\\\n  ".join(lines) + f" *({', '.join(details)})*"


def _escape(text: str) -> str:
    return _INLINE_MARKUP.sub(lambda found: "\\" + found[0], render.escape(text))
