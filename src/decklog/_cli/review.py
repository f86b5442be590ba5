"""The review of memory, and the commands that settle what it lists."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import click

import decklog
from decklog._cli import render
from decklog._cli.erasure import confirm_erasure
from decklog._cli.invocation import Invocation, command, label, limit_option, reason_option
from decklog._cli.memory import describe_origin, replaces_option
from decklog._memory import decisions, requests, review as due
from decklog._memory.memories import STANDING_KINDS
from decklog._memory.review import Item
from decklog._storage import values

_FACTS_SHOWN = 5  # Of a pile of facts, this many are shown at first. Rules are all shown, since opposites look alike.

_HEADINGS = {
    "contradiction": "rules that may contradict each other",
    "overdue_todo": "overdue promise",
    "old_todo": "old promise",
    "old_correction": "old correction",
    "old_fact": "old fact",
}


@dataclass(frozen=True)
class _Action:
    """One answer to an item, as a command and as the call that the command makes."""

    name: str
    """On a terminal, its first letter chooses it too."""
    words: Sequence[str]
    perform: Callable[[], object]


@command("review")
@limit_option(100)
@reason_option
def review(call: Invocation, limit: int, reason: str | None) -> None:
    """Tidy up the memory of an agent and its subjects.

    It asks about a model's requests, rules that may contradict each other, piles of near copies, overdue promises,
    and what is old or untrusted. Without a terminal, or with --json, it lists them with the commands that settle them.

    A pile is four or more near copies, a promise is overdue after a day, and a memory is old if nobody has confirmed it
    for 90 days. What you keep stays away that long, and `restore` undoes a merge or a retirement. In each scope it
    compares the latest 1,000 rules and as many facts, and pairs a rule with at most two earlier ones. A subject's
    review never retires an agent-wide rule.

    With --json, each of the `items` has `kind`, `agent`, `subject`, `memories`, `request`, `would_replace` and
    `actions`, which maps each answer to its command. The `kind` is request, contradiction, pile, overdue_todo,
    old_correction, old_fact, old_todo or untrusted. `items_omitted` counts what --limit left out. The top-level
    `memories` has only the untrusted memories and old facts.
    """
    store = call.open()
    address = call.scope(store)._address
    items = due.list_items(store._core, address, limit)
    if call.json:
        memories = due.untrusted_and_old_facts(store._core, address, limit)
        listed = [_to_json(call, store, item) for item in items]
        render.print_json(
            {"memories": memories, "omitted": memories.omitted, "items": listed, "items_omitted": items.omitted}
        )
        return
    if not items and not items.omitted:
        render.line("No memory is due for review.", err=True)
    is_terminal = sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()
    for number, listed_item in enumerate(items, 1):
        position = f"{number} of {len(items)}"
        if not is_terminal:
            _show(listed_item, position, in_full=True)
            for name, line in _commands(call, store, listed_item).items():
                render.line(f"  {name}: {line}")
            continue
        item = store._core.database.read(partial(due.refresh, item=listed_item))
        if item is not None and not _ask(item, position, _actions(store, item, reason)):
            break
    render.note_omitted(items.omitted)


@command("accept")
@click.argument("memory_id", metavar="ID")
@replaces_option
@reason_option
def accept(call: Invocation, memory_id: str, replaces: tuple[str, ...], reason: str | None) -> None:
    """Vouch for an untrusted memory.

    It replaces the value under its key. A fact takes the place of a rule only if --replaces names that rule.
    """
    scope = call.scope_for_decision(call.open())
    memory = scope.memory.accept(memory_id, replaces=replaces, reason=reason)
    call.output(memory, f"Accepted {memory.kind} {memory.id} in {label(scope)}.")


@command("keep")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@reason_option
def keep(call: Invocation, ids: tuple[str, ...], reason: str | None) -> None:
    """Say that memories still hold, so that the next review leaves them out.

    Rules that are kept together are not listed together again, unless another joins their pile. It takes up to 2,000
    memories at a time.
    """
    scope = call.scope_for_decision(call.open())
    kept = decisions.keep(scope._core, scope._address, ids, reason)
    call.output({"memories": kept}, f"Memories kept in {label(scope)}: {len(kept):,}.")


@command("merge")
@click.argument("into", metavar="ID")
@click.argument("ids", metavar="OTHER...", nargs=-1, required=True)
@reason_option
def merge(call: Invocation, into: str, ids: tuple[str, ...], reason: str | None) -> None:
    """Keep one memory in place of others, which become its earlier versions.

    It takes up to 2,000 memories at a time.
    """
    scope = call.scope_for_decision(call.open())
    merged = decisions.merge(scope._core, scope._address, into, ids, reason)
    call.output({"memories": merged}, f"Memories merged into {into} in {label(scope)}: {len(merged):,}.")


@command("grant")
@click.argument("request_id", metavar="REQUEST")
@click.option("--versions", is_flag=True, help="For an erasure, also what replaced the memory and what it replaced.")
@click.option("--yes", is_flag=True, help="Do not ask before an erasure.")
@reason_option
def grant(call: Invocation, request_id: str, versions: bool, yes: bool, reason: str | None) -> None:
    """Do what a model asked for: replace, expire, retire or erase a memory.

    An erasure cannot be undone.
    """
    scope = call.scope_for_decision(call.open())
    request = _grant(scope, request_id, reason, versions=versions, yes=yes)
    call.output(request, f"Granted the request to {request.action} memory {request.memory.id} in {label(scope)}.")


@command("decline")
@click.argument("request_id", metavar="REQUEST")
@reason_option
def decline(call: Invocation, request_id: str, reason: str | None) -> None:
    """Turn down a model's request, and leave the memory as it is."""
    scope = call.scope_for_decision(call.open())
    request = decisions.decline(scope._core, scope._address, request_id, reason)
    call.output(request, f"Declined the request to {request.action} memory {request.memory.id} in {label(scope)}.")


def _grant(
    scope: decklog.Scope, request_id: str, reason: str | None, *, versions: bool = False, yes: bool = False
) -> requests.Request:
    name = values.check_name(request_id, "request's id")
    asked = scope._core.database.read(lambda tx: requests.get_existing(tx, scope._address, name))
    if asked.action == "erase" and not yes:
        confirm_erasure(f"{'every version of ' * versions}memory {asked.memory!r} in {label(scope)}")
    elif asked.action != "erase" and versions:
        raise decklog.InvalidInput(f"--versions applies to an erasure, and this asks to {asked.action}. Leave it out.")
    return decisions.grant(scope.memory, name, reason, versions=versions)


def _actions(store: decklog.Store, item: Item, reason: str | None) -> list[_Action]:
    agent = store.agent(item.scope.agent)
    scope = agent if item.scope.subject is None else agent.subject(item.scope.subject)
    core, ids = store._core, [memory.id for memory in item.memories]

    def retiring(name: str, *retired: str) -> _Action:
        words = ["retire", *(word for each in retired for word in ("--id", each))]
        return _Action(name, words, partial(decisions.retire, core, item.scope, retired, reason))

    if (request := item.request) is not None:
        granting = partial(_grant, scope, request.id, reason)
        every = _Action("every-version", ["grant", request.id, "--versions"], partial(granting, versions=True))
        return [
            _Action("grant", ["grant", request.id], granting),
            *([every] if request.action == "erase" else []),
            _Action(
                "decline", ["decline", request.id], partial(decisions.decline, core, item.scope, request.id, reason)
            ),
        ]
    if item.kind == "untrusted":
        rules = [rule.id for rule in item.rules_at_stake]
        words = ["accept", ids[0], *(word for rule in rules for word in ("--replaces", rule))]
        accepting = partial(scope.memory.accept, ids[0], replaces=rules, reason=reason)
        # It has another name, so that the habit of typing "a" takes no rule away.
        return [_Action("displace-rule" if rules else "accept", words, accepting), retiring("retire", *ids)]
    keeping = _Action("keep", ["keep", *ids], partial(decisions.keep, core, item.scope, ids, reason))
    if item.kind == "contradiction":
        # An agent-wide rule is not retired for the sake of one subject.
        losers = zip(("older-stays", "newer-stays"), reversed(item.memories), strict=True)
        return [*(retiring(name, loser.id) for name, loser in losers if loser.subject == item.scope.subject), keeping]
    if item.kind == "pile":
        merging = partial(decisions.merge, core, item.scope, ids[-1], ids[:-1], reason)
        return [_Action("merge", ["merge", ids[-1], *ids[:-1]], merging), keeping, retiring("retire", *ids)]
    return [keeping, retiring("retire", *ids)]


def _commands(call: Invocation, store: decklog.Store, item: Item) -> dict[str, str]:
    actions = _actions(store, item, None)
    return {action.name: call.scoped_command(item.scope, *action.words) for action in actions}


def _to_json(call: Invocation, store: decklog.Store, item: Item) -> dict[str, object]:
    return {
        "kind": item.kind,
        "agent": item.scope.agent,
        "subject": item.scope.subject,
        "memories": item.memories,
        "request": item.request,
        "would_replace": item.would_replace,
        "actions": _commands(call, store, item),
    }


def _ask(item: Item, position: str, actions: list[_Action]) -> bool:
    """Ask about one item until it is settled or skipped, and return whether to go on."""
    is_cut = _show(item, position, in_full=False)
    words = [*(action.name for action in actions), *(["list"] if is_cut else []), "skip", "quit"]
    answers = click.Choice([*words, *(word[0] for word in words)], case_sensitive=False)
    question = ", ".join(f"[{word[0]}]{word[1:]}" for word in words)
    while (answer := click.prompt(question, type=answers, default="skip", show_choices=False)[0]) == "l":
        _show(item, position, in_full=True)
    if chosen := next((action for action in actions if action.name[0] == answer), None):
        try:
            chosen.perform()
        except (decklog.Refused, decklog.NotFound) as refusal:
            render.warn(str(refusal))
    return bool(answer != "q")


def _show(item: Item, position: str, *, in_full: bool) -> bool:
    """Print the item, and return whether some of its memories were left out."""
    render.line()
    render.line(f"{position}, in {item.scope}: {_heading(item)}")
    in_full = in_full or item.memories[-1].kind in STANDING_KINDS
    hidden = 0 if in_full else max(0, len(item.memories) - _FACTS_SHOWN)
    if hidden:
        render.line(f"  {hidden:,} earlier ones are not shown.")
    for memory in item.memories[hidden:]:
        _show_memory(item, memory)
    if item.request is not None and item.request.successor is not None:
        _show_memory(item, item.request.successor, "With: ")
    for memory in item.would_replace:
        _show_memory(item, memory, "The value now: ")
    if advice := _advice(item):
        render.line(f"  {advice}")
    return hidden > 0


def _heading(item: Item) -> str:
    memory = item.memories[-1]
    if item.request is not None:
        until = "" if item.request.until is None else f" at {render.timestamp(item.request.until)}"
        return f"a model asks to {item.request.action} this {memory.kind}{until}"
    if item.kind == "pile":
        return f"{len(item.memories):,} near copies"
    return _HEADINGS.get(item.kind) or f"untrusted {memory.kind}"


def _advice(item: Item) -> str | None:
    if item.request is not None and item.request.action == "erase":
        return "An erasure cannot be undone. Its other versions stay, unless you erase every version."
    if item.request is not None and item.request.successor is not None and item.request.successor.trusted:
        return "If you decline, both stay in use."
    if item.rules_at_stake:
        return f"Accepting this {item.memories[0].kind} takes that rule out of every brief."
    return {
        "contradiction": "Say which of them stays in use, or keep both.",
        "pile": "Merging keeps the last of them, and makes the others its earlier versions.",
    }.get(item.kind)


def _show_memory(item: Item, memory: decklog.Memory, prefix: str = "") -> None:
    named = {"key": memory.key, "about": memory.about, "source": memory.source}
    details = [
        f"{memory.kind} {memory.id}",
        f"said {render.timestamp(memory.at)}",
        memory.times > 1 and f"{memory.times:,} times",
        memory.due and f"due {render.timestamp(memory.due)}",
        memory.expires_at and f"expires {render.timestamp(memory.expires_at)}",
        *(f"{name} {value!r}" for name, value in named.items() if value),
        memory.by_model and "written by a model",
        memory.origin and describe_origin(memory.origin),
        *render.changed_files(memory),
        memory.locked and "locked",
        not memory.trusted and "untrusted",
        memory.status != "live" and memory.status,
        memory.subject != item.scope.subject and "agent-wide",
    ]
    render.line(f"  {prefix}{memory.text}")
    render.line(f"    {', '.join(detail for detail in details if isinstance(detail, str))}")
