"""What the actions on memory share: reading their target, and saying what they have changed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlsplit

from starlette.datastructures import QueryParams

from decklog._brief import fit
from decklog._memory import recall, review
from decklog._memory.memories import TABLE, Memory, MemoryRow
from decklog._server.console.actions.declaration import Form, Notice, Question, Target, Undo
from decklog._server.console.display import LISTED, cut_list, link, pluralize
from decklog._server.console.model import knowledge
from decklog._storage import Address, Transaction, values
from decklog.errors import VersionConflict

T = TypeVar("T")

_BEGUN = ("memory.remembered", "memory.accepted", "memory.restored")
_ENDED = ("memory.replaced", "memory.retired")
_MOST_UNDONE = 100  # Their ids must fit in a URL.


def lock(tx: Transaction, form: Form) -> Address:
    """Lock all the memory that the form's scope reads, and return that scope."""
    for owner in form.view.address.lineage:
        recall.lock_memories(tx, owner)
    return form.view.address


def require_live(memory: Memory) -> None:
    """A form that names no state must still not end a replaced memory, as if its value were gone."""
    if memory.status != "live":
        raise VersionConflict(f"This memory has been {memory.status}, so nothing was changed.")


def target(value: T, scope: Address, memory: Memory, seen: str, others: Sequence[Memory] = ()) -> Target[T]:
    """`others` are the further memories that the decision rests on."""
    facts = [("Text", values.excerpt(memory.text, 2000)), ("Status", _status(memory))]
    facts += [] if memory.about is None else [("About", memory.about)]
    facts += [_other_fact(scope, other) for other in others[:LISTED]]
    name = f"{kind_name(memory.kind).capitalize()} {memory.key or quote(memory.text, 60)}"
    trail = ("memory", memory.id) if memory.subject == scope.subject else None
    return Target(value, scope, name, seen, link("memory", scope, id=memory.id), facts, trail)


def with_successor(tx: Transaction, found: Target[T], memory: MemoryRow) -> Target[T]:
    """Show what has taken the place of a memory that a page still had in use."""
    if memory.status == "live":
        return found
    current = [
        each for each in knowledge.in_its_place(tx, memory.scope, memory) if each.subject == memory.scope.subject
    ]
    repeated = [_other_fact(found.scope, each) for each in current]
    facts = [fact for fact in found.facts if fact not in repeated]
    return replace(found, facts=[*facts, *(("The value now", values.excerpt(each.text, 2000)) for each in current)])


def quote(text: str, most: int = 100) -> str:
    return f"“{values.excerpt(' '.join(text.split()), most)}”"


def kind_name(kind: str) -> str:
    return "promise" if kind == "todo" else kind


def describe(memory: Memory) -> str:
    about = "" if memory.about is None else f" about {memory.about}"
    return f"the {kind_name(memory.kind)}{about} {quote(memory.text)}"


def describe_all(found: Sequence[Memory]) -> str:
    return " and ".join(map(describe, found)) if len(found) < 3 else pluralize(len(found), "memory", "memories")


def loss_of_rules(memory: Memory, displaced: Sequence[Memory]) -> Question | None:
    """Ask before something that a brief shows only when it is relevant takes the place of what every brief shows."""
    if not (rules := review.rules_at_stake(memory, displaced)):
        return None
    consequence = (
        f"This takes {pluralize(len(rules), 'rule')} out of every brief. The {memory.kind} that comes in its place "
        "binds the agent to nothing."
    )
    lines = [f"The {rule.kind} that goes: {values.excerpt(rule.text, 600)}" for rule in rules]
    return Question(f"Put a {memory.kind} in place of a rule?", consequence, cut_list(lines))


def overriding(customers: Sequence[str]) -> str:
    if not customers:
        return "No customer has a memory of their own that it would override."
    own = "1 customer's own memory" if len(customers) == 1 else f"{len(customers):,} customers' own memories"
    return f"It would override {own}."


def changes(tx: Transaction, scope: Address) -> tuple[list[Memory], list[Memory]]:
    """Return the memories that this transaction has brought into use, and those that it has ended."""

    def load(kinds: Sequence[str]) -> list[Memory]:
        ids = dict.fromkeys(key for kind, key in tx.recorded if kind in kinds and key is not None)
        return [row.record() for name in ids if (row := TABLE.get(tx, scope, name))]

    return [each for each in load(_BEGUN) if each.status == "live"], load(_ENDED)


def report(tx: Transaction, form: Form, text: str, *, names_ended: bool = True, **undoing: list[str]) -> Notice:
    """Complete a notice from what has really changed, with its Undo, and a warning if a rule fits no brief."""
    begun, ended = changes(tx, form.view.address)
    if ended and names_ended:
        text += f" It replaces {describe_all(ended)}."
    too_long = (fit.too_long_for_brief(each.kind, each.text, each.key, each.about, each.source) for each in begun)
    warning = next((f"It is too long for a brief. {each}" for each in too_long if each), "")
    accepted = [each.id for each in begun if ("memory.accepted", each.id) in tx.recorded]
    retired = [each.id for each in begun if each.id not in accepted]
    ids = {"hold": accepted, "retire": retired, "restore": [each.id for each in ended], **undoing}
    undo = Undo("memory/undo", ids) if 0 < len(begun) + len(ended) <= _MOST_UNDONE else None
    links = [("Shorten it", link("memory", form.view, id=begun[0].id))] if warning else []
    return Notice(text, warning, links, undo, follow(form, begun[0]) if begun else None)


def memory_page_of(form: Form) -> QueryParams | None:
    """Return the query of the memory's page that the form came from, or `None` if it came from a list."""
    origin = urlsplit(form.query.get("back", "" if "inbox" in form.query else f"{link('memory')}?{form.query}"))
    return QueryParams(origin.query) if origin.path == link("memory") else None


def follow(form: Form, memory: Memory) -> str | None:
    """Whoever was on the page of another version goes on to the version that is now in use."""
    if (page := memory_page_of(form)) is None or page.get("id") == memory.id:
        return None
    return link("memory", agent=memory.agent, subject=memory.subject or page.get("subject"), id=memory.id)


def _other_fact(scope: Address, other: Memory) -> tuple[str, str]:
    owner = "Agent-wide" if other.subject != scope.subject else "Other"
    return f"{owner} {kind_name(other.kind)}, {_status(other).lower()}", values.excerpt(other.text, 600)


def _status(memory: Memory) -> str:
    if memory.status != "live":
        return memory.status.capitalize()
    return "In use and locked" if memory.locked else "In use" if memory.trusted else "Held for review"
