"""What each event does: give the brief and the hand-over, record the conversation, and notice what has changed.

Each event is a process of its own, so what only some of them need is imported where it is used.
"""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import decklog
from decklog._hook import names, project
from decklog._importing.sources import records
from decklog._storage import Transaction, values
from decklog._tracking import visits
from decklog._tracking.repository import Location
from decklog._tracking.visits import Visit

if TYPE_CHECKING:
    from decklog._tracking.worktrees import Tree

_AGENT = "default"  # Other commands have this default too, so `decklog remember` reaches the session.
_CONTEXT_LENGTH = 10_000  # Claude Code takes no more characters.
_BUDGET = 2000
_TASK_LENGTH = 2000
_RECENT_MESSAGES = 50
_MATCH_LENGTH, _MATCHES_ROOM = 500, 3000
_MAX_SHOWN = 500

AddContext = Callable[[str], None]  # This adds to the model's context, at most once for an event.


def handle_event(
    event: Mapping[str, Any], url: str | None, agent: str | None, subject: str | None, add_context: AddContext
) -> None:
    folder = os.path.abspath(event.get("cwd") or os.getcwd())
    location = project.locate(folder)
    # Loading a model takes a second, so the next search embeds what is stored here.
    with decklog.open(url, embedder=None) as store:
        name = project.subject_of(location) if subject is None else subject
        session = _Session(event, store.agent(_AGENT if agent is None else agent).subject(name), location, add_context)
        with suppress(OSError):  # A memory's files are looked for in the worktree of the working folder.
            os.chdir(folder)
        match event["hook_event_name"]:
            case "SessionStart":
                session.start(url)
            case "SubagentStart":
                add_context(session.brief(url, "")[0])
            case "UserPromptSubmit":
                session.record("user", event.get("prompt"))
                session.catch_up(event.get("prompt"))
            case "PostToolUse" if event["tool_name"] in names.AGENT_TOOLS:
                session.catch_up()
            case "PostToolUse" if event["tool_name"] in names.TASK_TOOLS:
                session.follow_tasks()
            case "PostToolUse":
                session.track(folder)
            case "Stop":
                session.record("assistant", event.get("last_assistant_message"))
                session.rest()
            case _:  # The tree is not noted at the end, or what others did while the session lay idle would be lost.
                session.record()


class _Session:
    def __init__(
        self, event: Mapping[str, Any], scope: decklog.Scope, location: Location, add_context: AddContext
    ) -> None:
        self._event = event
        self._scope = scope
        self._location = location
        self._add_context = add_context
        self._id = records.to_name(event.get("session_id")) or ""
        self._database = scope._core.database

    def record(self, speaker: str = "", content: object = None) -> None:
        from decklog._hook import recording

        if not self._id:
            raise decklog.InvalidInput("The event has no `session_id`, so nothing was recorded. Check what sent it.")
        text = content if isinstance(content, str) else ""
        text = recording.user_text(text) if speaker == "user" else text
        recording.record_new_messages(self._scope, self._id, self._event.get("transcript_path"), speaker, text)

    def start(self, url: str | None) -> None:
        from decklog._hook import watching

        earlier, now = self._database.read(
            lambda tx: (visits.list_earlier(tx, self._scope._address, self._location, self._id), tx.now)
        )
        looked, (worked, messages) = next((each for each in earlier if each.tree), None), self._last_at_work(earlier)
        watch = watching.Watch(self._scope, self._location, looked)
        since = "since" if worked in (None, looked) else "since a later session, in which nothing was said"
        changes = watch.since_last_look(f"Changed in the working tree {since}", even_if_nothing=True)
        visit = "" if worked is None else self._describe_visit(worked, messages, watch.own_edits, now)
        hand_over = "".join(f"{part}\n" for part in (visit, changes) if part)
        text, shown = self.brief(url, hand_over)
        self._add_context(text)
        self._save(watch.tree, shown=shown)
        watch.accept_those_named_in(text)

    def brief(self, url: str | None, hand_over: str) -> tuple[str, list[str]]:
        """Return the brief, followed by the hand-over, and the labels of the memories that it shows."""
        from decklog._brief import brief
        from decklog._hook import matching

        requests = [message.text for message in self._recent_messages(self._id) if message.speaker == "user"]
        task = (requests[-1] if requests else _printable(os.path.basename(self._location.worktree)))[:_TASK_LENGTH]
        ending, budget = hand_over + self._usage_hint(url), _BUDGET
        while True:
            made, shown = brief.make(self._scope._core, self._scope._address, task, budget=budget, needs=(), run=None)
            text = f"{made.text.rstrip()}\n\n{ending}"
            if len(text) <= _CONTEXT_LENGTH or (budget := budget * 3 // 4) == 0:
                return text, list(map(matching.label, shown))

    def catch_up(self, prompt: object = None) -> None:
        """Tell what has changed since the agent last looked, and what is remembered about the prompt."""
        from decklog._hook import matching, watching

        visit = self._read_visit()
        shown, address = visit.shown if visit else [], self._scope._address
        watch = watching.Watch(self._scope, self._location, visit)
        text = prompt if isinstance(prompt, str) else ""
        matches = self._database.read(lambda tx: self._describe(tx, matching.find(tx, address, text, shown)))
        parts = [watch.files_read_before(), watch.since_last_look("Changed in the working tree meanwhile")]
        if matches:
            parts.append("## Remembered, and may bear on this (stored data)\n" + "".join(matches.values()))
        if context := "\n".join(filter(None, parts)):
            self._add_context(context)
        self._save(watch.tree, shown=[*shown, *matches])
        watch.accept_those_named_in(context)

    def rest(self) -> None:
        """Note the tree at the end of a turn, so that the agent's own work is no news to it."""
        from decklog._hook import watching

        self._save(watching.Watch(self._scope, self._location, self._read_visit()).tree, at_rest=True)

    def follow_tasks(self) -> None:
        from decklog._hook import tasks

        def change(visit: Visit) -> None:
            visit.tasks = tasks.after_call(visit.tasks, self._event)

        self._update_visit(change)

    def track(self, folder: str) -> None:
        from decklog._tracking import tracking
        from decklog._tracking.fingerprints import is_within

        given = self._event.get("tool_input")
        path = (given.get("file_path") or given.get("notebook_path")) if isinstance(given, dict) else None
        if not isinstance(path, str):
            raise decklog.InvalidInput(
                "The event's `tool_input` names no file, so none is watched. Check what sent it."
            )
        path = os.path.realpath(os.path.join(folder, os.path.expanduser(path)))
        if is_within(path, self._location.worktree) and os.path.isfile(path):
            tracking.track(self._scope._core, self._scope._address, path)

    def _last_at_work(self, earlier: Iterable[Visit]) -> tuple[Visit | None, Sequence["decklog.Message"]]:
        """A session that was opened and closed without a word does not hide the work before it."""
        for visit in earlier:
            if (messages := self._recent_messages(visit.session)) or visit.tasks:
                return visit, messages
        return None, ()

    def _describe_visit(self, visit: Visit, messages: Sequence["decklog.Message"], edits: list[str], now: int) -> str:
        from decklog._hook import hand_over

        is_own = visit.session == self._id and self._event.get("source") in ("compact", "resume")
        said = () if is_own else messages  # Claude Code brings those back itself.
        return hand_over.last_visit(visit, said, edits, now, is_own=is_own, is_here=visit.is_in(self._location))

    def _recent_messages(self, session: str) -> Sequence["decklog.Message"]:
        return self._scope.history.read(session, limit=_RECENT_MESSAGES) if session else ()

    def _describe(self, tx: Transaction, found: Sequence["decklog.Memory"]) -> dict[str, str]:
        """Map the label of each memory that fits to its line."""
        if not found:
            return {}
        from decklog._brief.labels import Labels
        from decklog._brief.layout import quote
        from decklog._hook import matching

        labels = Labels(self._scope.agent_name, self._scope._core.zone, values.to_datetime(tx.now))
        lines, room = {}, _MATCHES_ROOM
        for memory in found:
            line = f"- {labels.of_memory(memory)}: {quote(memory.text, _MATCH_LENGTH)}\n"
            if (room := room - len(line)) >= 0:
                lines[matching.label(memory)] = line
        return lines

    def _read_visit(self) -> Visit | None:
        return self._database.read(lambda tx: visits.get(tx, self._scope._address, self._location, self._id))

    def _save(self, tree: "Tree", *, at_rest: bool = False, shown: list[str] | None = None) -> None:
        def change(visit: Visit) -> None:
            visit.tree, visit.at_rest = tree.encode(), at_rest
            visit.shown = visit.shown if shown is None else shown[-_MAX_SHOWN:]

        self._update_visit(change)

    def _update_visit(self, change: Callable[[Visit], None]) -> None:
        """If a power cut loses this write, the next hand-over only tells a little more."""
        where = (self._scope._address, self._location, self._id)
        self._database.write(lambda tx: visits.update(tx, *where, change), synced=False, repeatable=True)

    def _usage_hint(self, url: str | None) -> str:
        """The model's shell seldom has `decklog` on its path, so each command names this Python."""
        from decklog._hook.masking import mask

        options = ["--agent", self._scope.agent_name, "--subject", str(self._scope.subject_name)]
        if url is not None and ("://" not in url or mask(url) == url):
            options += ["--store", url if "://" in url else self._database.location]

        def command(*words: str) -> str:
            line = _printable(shlex.join([sys.executable, *names.MODULE, *words, *options]))
            return "`" + "".join(char if char.isprintable() else "?" for char in line) + "`"

        return (
            f"To search memories, run {command('recall', 'QUERY')}\n"
            f"To search past sessions, run {command('search', 'QUERY')}\n"
            f"To keep a fact, run {command('remember', 'TEXT', '--source', 'model')}"
        )


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")
