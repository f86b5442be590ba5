"""Run this file as a script to write the references of the API and the errors again."""

import dataclasses
import inspect
from pathlib import Path

import decklog

DOCS = Path(__file__).parents[2] / "docs" / "reference"
GENERATED = "Generated from the source by `make reference`."


def signature(name, function):
    arguments = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in arguments])
    return f"{name}{bare}"


def described(title, thing):
    paragraphs = (inspect.getdoc(thing) or "").split("\n\n")
    return f"- `{title}`  \n  {' '.join(' '.join(paragraphs).split())}".rstrip()


def handle(name, kind):
    members = [(member, value) for owner in reversed(kind.__mro__) for member, value in vars(owner).items()]
    lines = [
        described(signature(member, value), value)
        for member, value in members
        if inspect.isfunction(value) and member[0] != "_"
    ]
    return "\n".join([f"## {name}", "", inspect.getdoc(kind) or "", "", *lines, ""])


def module(source):
    things = {name: getattr(source, name) for name in source.__all__}
    lines = [
        described(signature(name, thing) if inspect.isfunction(thing) else name, thing)
        for name, thing in things.items()
    ]
    return "\n".join([f"## {source.__name__}", "", *lines, ""])


def api():
    public = {name: getattr(decklog, name) for name in decklog.__all__}
    records = [
        f"| `{name}` | {', '.join(field.name for field in dataclasses.fields(kind) if field.name[0] != '_')} |"
        for name, kind in public.items()
        if dataclasses.is_dataclass(kind)
    ]
    with decklog.testing.store() as store:
        scope = store.agent("any")
        parts = {
            f"scope.{part}": type(getattr(scope, part))
            for part in "runs effects claims state memory history said".split()
        }
    return "\n".join(
        [
            f"# API reference\n\n{GENERATED} `decklog.aio` has the same names. See also [errors](errors.md).\n",
            described(signature("decklog.open", decklog.open), decklog.open) + "\n",
            *(
                handle(name, kind)
                for name, kind in ({name: public[name] for name in ("Store", "Scope", "Run")} | parts).items()
            ),
            "## Records and options\n\nFrozen dataclasses.\n\n| Class | Fields |\n|---|---|",
            *records,
            "",
            module(decklog.testing),
            module(decklog.integrations),
        ]
    )


def errors():
    kinds = [
        kind
        for kind in vars(decklog.errors).values()
        if inspect.isclass(kind) and issubclass(kind, decklog.DecklogError)
    ]
    rows = [f"| `{kind.__name__}` | `{kind.code}` | {' '.join(inspect.getdoc(kind).split())} |" for kind in kinds]
    opening = (
        f"# Errors\n\n{GENERATED} A message says what to do next. An error's `.code` is stable, and is what\n"
        "`--json` and the server give. `InvalidInput` is a `ValueError`, and `CommitInDoubt` a `StoreUnavailable`.\n"
    )
    return "\n".join([opening, "| Class | Code | Meaning |", "|---|---|---|", *rows, ""])


PAGES = {"api.md": api, "errors.md": errors}


def test_the_references_are_what_the_source_says():
    for name, write in PAGES.items():
        assert (DOCS / name).read_text() == write(), "Run: make reference"


if __name__ == "__main__":
    for name, write in PAGES.items():
        (DOCS / name).write_text(write())
