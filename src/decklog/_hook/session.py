"""What each event does: give the brief, record the conversation, and notice files that have changed."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import decklog
from decklog._brief import gaps
from decklog._brief.layout import quote
from decklog._hook import repository
from decklog._importing.sources import records
from decklog._tracking import tracking
from decklog._tracking.fingerprints import is_within

_AGENT = "default"  # Other commands have this default too, so `decklog remember` reaches the session.
_CONTEXT_LENGTH = 10_000  # Claude Code takes no more characters.
_BUDGET = 2000
_TASK_LENGTH = 2000
_CHANGES_LENGTH = 4000

AddContext = Callable[[str], None]  # This adds to the model's context, at most once for an event.


def handle_event(
    event: Mapping[str, Any], url: str | None, agent: str | None, subject: str | None, add_context: AddContext
) -> None:
    folder = event.get("cwd") or os.getcwd()
    location = repository.locate(folder)
    # Loading a model takes a second, so the next search embeds what is stored here.
    with decklog.open(url, embedder=None) as store:
        name = records.to_name(location.repository) if subject is None else subject
        session = _Session(event, store.agent(_AGENT if agent is None else agent).subject(str(name)), location.worktree)
        match event["hook_event_name"]:
            case "SessionStart":
                session.brief(add_context, url)
            case "UserPromptSubmit":
                session.record("user", event.get("prompt"))
                session.report_changes(add_context)
            case "PostToolUse":
                session.track(folder)
            case "Stop":
                session.record("assistant", event.get("last_assistant_message"))
            case _:
                session.record()


class _Session:
    def __init__(self, event: Mapping[str, Any], scope: decklog.Scope, worktree: str) -> None:
        self._event = event
        self._scope = scope
        self._worktree = worktree
        self._id = records.to_name(event.get("session_id"))
        self._core_and_address = (scope._core, scope._address)

    def record(self, speaker: str = "", content: object = None) -> None:
        from decklog._hook import recording

        if self._id is None:
            raise decklog.InvalidInput("The event has no `session_id`, so nothing was recorded. Check what sent it.")
        text = content if isinstance(content, str) else ""
        text = recording.user_text(text) if speaker == "user" else text
        recording.record_new_messages(self._scope, self._id, self._event.get("transcript_path"), speaker, text)

    def brief(self, add_context: AddContext, url: str | None) -> None:
        from decklog._hook import recording

        request = self._id and recording.last_request(self._scope, self._id)
        task = (request or _printable(os.path.basename(self._worktree)))[:_TASK_LENGTH]
        hint, budget = self._usage_hint(url), _BUDGET
        while len((brief := self._scope.brief(task, budget=budget)).text) + len(hint) > _CONTEXT_LENGTH:
            budget = budget * 3 // 4
        add_context(brief.text + hint)
        self._mark_reported(gap.about for gap in self._changes(brief.gaps) if quote(gap.about) in brief.text)

    def track(self, folder: str) -> None:
        given = self._event.get("tool_input")
        path = (given.get("file_path") or given.get("notebook_path")) if isinstance(given, dict) else None
        if not isinstance(path, str):
            raise decklog.InvalidInput(
                "The event's `tool_input` names no file, so none is watched. Check what sent it."
            )
        path = os.path.realpath(os.path.join(folder, os.path.expanduser(path)))
        if is_within(path, self._worktree) and os.path.isfile(path):
            tracking.track(*self._core_and_address, path)

    def report_changes(self, add_context: AddContext) -> None:
        if not (changes := self._changes(gaps.changed_files(*self._core_and_address))):
            return
        text = "These files have changed since you last read or wrote them. Read them before you rely on them:"
        reported: list[str] = []
        for gap in changes:
            if len(text) > _CHANGES_LENGTH:
                text += f"\nAnd {len(changes) - len(reported):,} more."
                break
            text += f"\n- {quote(gap.about)}{'' if os.path.exists(gap.about) else ' (removed)'}"
            reported.append(gap.about)
        add_context(text)
        self._mark_reported(reported)

    def _changes(self, gaps: Iterable["decklog.Gap"]) -> list["decklog.Gap"]:
        """Changes in another worktree are left for its own session."""
        return [gap for gap in gaps if gap.kind == "changed" and is_within(gap.about, self._worktree)]

    def _mark_reported(self, paths: Iterable[str]) -> None:
        """Accept the files as they are now, so that later prompts and sessions do not report them again."""
        for path in paths:
            if os.path.exists(path) or not tracking.untrack(*self._core_and_address, path):
                tracking.refresh(*self._core_and_address, path)

    def _usage_hint(self, url: str | None) -> str:
        options = ["--agent", self._scope.agent_name, "--subject", str(self._scope.subject_name)]
        if url is not None and "://" not in url:
            options += ["--store", _printable(os.path.abspath(url))]
        return (
            "\nIn the shell, `decklog recall QUERY` searches memories, `decklog search QUERY` searches past sessions "
            "and `decklog remember TEXT --source model` keeps a fact, each with the options "
            f"{quote(shlex.join(options))}."
        )


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")
