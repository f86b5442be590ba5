"""Erasing a memory or a conversation, after a question that counts all that goes with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from decklog._erasure import item_erasure, preview
from decklog._erasure.preview import Loss
from decklog._history import messages
from decklog._learning import adapters
from decklog._memory import requests
from decklog._memory.memories import STANDING_KINDS, MemoryRow, Selector
from decklog._search import index
from decklog._server.console.actions import memory_parts as parts
from decklog._server.console.actions.declaration import Action, Form, Notice, Question, Target
from decklog._server.console.display import cut_list, link, pluralize, stamp
from decklog._server.console.model import conversations, knowledge
from decklog._storage import Transaction, values
from decklog.errors import InvalidInput, NotFound

_QUOTES = "Quotations of it in notes, summaries, reasons, errors and past briefs are taken out too."
_FOR_GOOD = "Nothing can bring it back."


@dataclass(frozen=True)
class _Erasure:
    loss: Loss
    stay: Sequence[MemoryRow] = ()
    """These other versions are left."""
    last_at: datetime | None = None
    """This is when a conversation last went on."""

    @property
    def fingerprint(self) -> str:
        loss = self.loss
        counts = loss.messages, loss.ratings, loss.notes, len(self.stay)
        return values.digest(*sorted(loss.memory_ids), *map(str, counts))

    @property
    def leaves_none_in_use(self) -> bool:
        """Whether the version in use goes, and only versions that are out of use stay."""
        return bool(self.stay) and _has_live(self.loss.versions) and not _has_live(self.stay)


class EraseMemory(Action[_Erasure]):
    """`request` names the model's request that this grants."""

    path, label, tone, erases = "memory/erase", "Erase", "danger", True

    def look(self, tx: Transaction, form: Form) -> Target[_Erasure]:
        scope = parts.lock(tx, form)
        loss = preview.of_memory(tx, scope, _selector(form))
        if not loss.versions:
            raise NotFound(f"There is no such memory in {scope}. It may have been erased or pruned.")
        memory = next((each for each in loss.versions if each.id == form.query.get("id")), loss.versions[-1])
        versions, erased = knowledge.versions_of(tx, memory), loss.memory_ids
        ids = sorted(each.id for each in versions)
        plan = _Erasure(loss, [each for each in versions if each.id not in erased])
        if "request" not in form.query:
            shown = knowledge.fingerprint([memory.record()], ids)
        elif requests.TABLE.get(tx, scope, values.check_name(form.param("request"), "request's id")):
            shown = knowledge.fingerprint([memory.record()])
        else:
            return parts.target(plan, scope, memory.record(), "settled")
        found = parts.with_successor(tx, parts.target(plan, scope, memory.record(), plan.fingerprint), memory)
        facts = [*found.facts, ("Versions kept", f"{len(ids):,}")]
        return replace(found, facts=facts, also_accepts=[shown])  # The page did not count what goes with it.

    def question(self, form: Form, thing: _Erasure) -> Question:
        loss = thing.loss
        consequence = f"This erases {_count(loss, _versions(loss))}. {_QUOTES}"
        if thing.stay:
            consequence += f" {pluralize(len(thing.stay), 'other version stays', 'other versions stay')}."
        if thing.leaves_none_in_use:
            consequence += " No version will be in use until you restore one."
        consequence += _rules_lost(loss)
        lines = [_line(each.status if each.status != "live" else "in use", each) for each in reversed(loss.versions)]
        return Question("Erase for good?", f"{consequence} {_FOR_GOOD}", cut_list(lines) + _dependants(loss))

    def perform(self, form: Form, thing: _Erasure) -> None:
        _require_answer(form, thing)
        if len(abouts := {each.about for each in thing.loss.versions}) > 1 and "key" in form.query:
            raise InvalidInput(
                f"That key has memories about {len(abouts):,} different people or things, so nothing was erased. "
                "Erase each on its own page."
            )
        with form.view.open_scope("operator"):
            item_erasure.erase_memory(
                form.view.core, form.view.address, _selector(form), values.check_reason(form.reason)
            )

    def notice(self, tx: Transaction, form: Form, before: _Erasure) -> Notice:
        text, page = f"Erased {_count(before.loss, _versions(before.loss))}.", parts.memory_page_of(form)
        notice = Notice(text, "No version of it is in use now." if before.leaves_none_in_use else "")
        if latest := max(before.stay, key=lambda each: each.since, default=None):
            notice = replace(notice, links=[("See the versions that stay", link("memory", form.view, id=latest.id))])
        if page is None:
            return notice
        return replace(notice, go_to=link("subject", agent=form.view.agent, subject=page.get("subject")))


class EraseConversation(Action[_Erasure]):
    path, label, tone, erases = "conversation/erase", "Erase the conversation", "danger", True

    def look(self, tx: Transaction, form: Form) -> Target[_Erasure]:
        scope, name = form.view.address, values.check_name(form.param("name"), "conversation's name")
        index.lock(tx, messages.CORPUS, scope)
        if (listed := conversations.get(tx, scope, name)) is None:
            raise NotFound(f"There is no such conversation in {scope}. It may have been erased or pruned.")
        plan, shown = (
            _Erasure(preview.of_conversation(tx, scope, name), last_at=listed.conversation.last_at),
            listed.conversation,
        )
        facts = [
            ("First line", listed.first_line),
            ("Messages", f"{shown.messages:,}"),
            ("Last message", stamp(shown.last_at)),
        ]
        url, trail = link("conversation", scope, name=name), ("history", name)
        return Target(plan, scope, f"Conversation {name}", plan.fingerprint, url, facts, trail, [str(shown.messages)])

    def question(self, form: Form, thing: _Erasure) -> Question:
        loss = thing.loss
        counted = _count(loss, pluralize(loss.messages, "message"))
        consequence = f"This erases {counted}. {_QUOTES}{_rules_lost(loss)} {_FOR_GOOD}"
        return Question("Erase this conversation for good?", consequence, _dependants(loss))

    def perform(self, form: Form, thing: _Erasure) -> None:
        _require_answer(form, thing)
        form.view.call("history.erase", conversation=form.param("name"), reason=form.reason)

    def notice(self, tx: Transaction, form: Form, before: _Erasure) -> Notice:
        """A conversation's name may tell what it was about, so the notice goes by its date."""
        assert before.last_at is not None
        counted = _count(before.loss, pluralize(before.loss.messages, "message"))
        notice = Notice(
            f"Erased the conversation that ended on {stamp(before.last_at)}: {counted}.",
            go_to=link("search", form.view),
        )
        if not before.loss.ratings or not adapters.list_of(tx, {form.view.address.id}):
            return notice
        warning = "An adapter that was trained on its ratings still holds them, since weights cannot unlearn."
        return replace(notice, warning=warning, links=[("See the audit", link("audit", form.view))])


def _selector(form: Form) -> Selector:
    """The first release's button names a key. Neither way takes a memory that is about someone else."""
    column = "id" if "key" not in form.query else "key"
    if column == "key" and "id" in form.query:
        raise InvalidInput("This request names both a key and an id, so nothing was erased. Name one of them.")
    name = values.check_name(form.param(column), f"memory's {column}")
    versions = form.query.get("versions", "").lower() in ("1", "true", "on", "yes")
    return Selector(column, name, None, versions, same_about=True)


def _require_answer(form: Form, plan: _Erasure) -> None:
    """The first release's form has a box to tick in place of the question."""
    if form.query.get("seen") != plan.fingerprint and not form.is_ticked("sure"):
        raise InvalidInput("Nothing was erased. Read what would go, and confirm that it cannot be brought back.")


def _versions(loss: Loss) -> str:
    return f"{pluralize(len(loss.versions), 'version')} of the {parts.kind_name(loss.versions[-1].kind)}"


def _count(loss: Loss, erased: str) -> str:
    others = [
        (len(loss.drawn), "memory that was drawn from it", "memories that were drawn from it"),
        (len(loss.copies), "memory that only repeats it", "memories that only repeat it"),
        (loss.notes, "note that says the same", "notes that say the same"),
        (loss.ratings, "rating of a reply", "ratings of replies"),
    ]
    *first, last = [erased, *(pluralize(*each) for each in others if each[0])]
    return f"{', '.join(first)} and {last}" if first else last


def _has_live(found: Sequence[MemoryRow]) -> bool:
    return any(each.status == "live" for each in found)


def _rules_lost(loss: Loss) -> str:
    """Whoever erases a source does not expect the agent's behaviour to change."""
    live = [each for each in (*loss.drawn, *loss.copies) if each.status == "live" and each.trusted]
    if not (rules := sum(each.kind in STANDING_KINDS for each in live)):
        return ""
    counted = pluralize(rules, "standing rule")
    return f" This takes {counted} out of every brief, and brings back no earlier one."


def _dependants(loss: Loss) -> list[str]:
    drawn = [_line(f"drawn from it, in {each.scope}", each) for each in loss.drawn]
    return cut_list(drawn + [_line(f"a copy, in {each.scope}", each) for each in loss.copies])


def _line(state: str, memory: MemoryRow) -> str:
    about = "" if memory.about is None else f" about {memory.about}"
    return f"{parts.kind_name(memory.kind).capitalize()}{about}, {state}: {values.excerpt(memory.text, 300)}"
