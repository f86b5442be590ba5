"""Run this file as a script to write the references of the API and the errors again."""

import ast
import importlib
import inspect
import textwrap
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import decklog
from decklog._effects import options
from release.public import HANDLES, MADE_BY_USERS, MODULES, is_framework_hook

DOCS = Path(__file__).parents[2] / "docs" / "reference"
GENERATED = "Generated from the source by `make reference`."
FIRST = ("Store", "Scope", "Run", "Worker")


def signature(name, function):
    arguments = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in arguments])
    return f"{name}{bare}"


def item(title, text):
    return f"- `{title}`  \n{textwrap.indent(text or '', '  ')}".rstrip()


def own_doc(kind):
    """A dataclass without a docstring is given its signature as one."""
    text = inspect.cleandoc(kind.__doc__ or "")
    return "" if text.startswith(f"{kind.__name__}(") else text


def attributes(kind):
    """Yield each annotated attribute with the docstring below it, which only the source has."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    for statement, following in pairwise([*definition.body, None]):
        if isinstance(statement, ast.AnnAssign) and not statement.target.id.startswith("_"):
            is_doc = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            yield statement.target.id, inspect.cleandoc(following.value.value) if is_doc else ""


def members(kind):
    """Attributes that need no explanation share one line."""
    owners = [owner for owner in reversed(kind.__mro__) if owner.__module__.startswith("decklog")]
    described = {name: text for owner in owners for name, text in attributes(owner)}
    public = {name: value for owner in owners for name, value in vars(owner).items() if not name.startswith("_")}
    for name, value in public.items():
        if inspect.isfunction(value) and not is_framework_hook(kind, name):
            described[signature(name, value)] = inspect.getdoc(value) or "\n"
        elif isinstance(value, property | cached_property):
            described[name] = inspect.getdoc(value)
    plain = ", ".join(f"`{name}`" for name, text in described.items() if not text)
    return [*([f"- {plain}"] if plain else []), *(item(name, text) for name, text in described.items() if text)]


def section(heading, kind, called=None):
    parts = [heading, called and f"`{signature(called, kind)}`", own_doc(kind), "\n".join(members(kind))]
    return "\n\n".join(filter(None, parts)) + "\n"


def of_class(level, name, kind):
    return section(f"{level} {name}", kind, name if name in MADE_BY_USERS else None)


def module(name):
    source = importlib.import_module(name)
    things = {name: getattr(source, name) for name in source.__all__}
    classes = {name: thing for name, thing in things.items() if inspect.isclass(thing)}
    others = [
        item(signature(name, thing), inspect.getdoc(thing)) if callable(thing) else f"- `{name}`"
        for name, thing in things.items()
        if name not in classes
    ]
    opening = "\n\n".join(filter(None, [f"## {name}", inspect.getdoc(source), "\n".join(others)])) + "\n"
    return "\n".join([opening, *(of_class("###", name, kind) for name, kind in classes.items())])


def api():
    classes = {name: kind for name in decklog.__all__ if inspect.isclass(kind := getattr(decklog, name))}
    others = {name: kind for name, kind in classes.items() if name not in FIRST and not issubclass(kind, Exception)}
    with decklog.testing.store() as store:
        handles = {f"scope.{name}": type(getattr(store.agent("any"), name)) for name in HANDLES}
    return "\n".join(
        [
            f"# API reference\n\n{GENERATED} See also [errors](errors.md).\n",
            item(signature("decklog.open", decklog.open), inspect.getdoc(decklog.open)) + "\n",
            *(of_class("##", name, classes[name]) for name in FIRST),
            "## Options of an effect\n",
            "\n".join(members(options.EffectOptions)) + "\n",
            "`effects.begin` calls no function. In place of the last two, it takes these:\n",
            "\n".join(item(name, text) for name, text in attributes(options.TicketOptions)) + "\n",
            *(section(f"## {name}", kind) for name, kind in handles.items()),
            "## Records and options\n",
            *(of_class("###", name, kind) for name, kind in others.items()),
            f"## decklog.aio\n\n{inspect.getdoc(decklog.aio)}\n",
            *map(module, MODULES[1:]),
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
