"""Every public name, argument, flag, route and tool, pinned. Run this file as a script to pin new ones."""

import dataclasses
import functools
import importlib
import inspect
from pathlib import Path

import click

import decklog
from decklog._cli.group import cli
from decklog._server import app, mcp_tools
from decklog._server.operations import OPERATIONS
from decklog._service.key_templates import KeyTemplate
from decklog._service.toolbox import Policy
from release.public import HANDLES, MADE_BY_USERS, MODULES, is_framework_hook

PINNED = Path(__file__).with_name("surface.txt")


@functools.cache
def pinned():
    return set(PINNED.read_text().splitlines())


def of_function(name, function):
    """A line for each argument, so that adding one only adds a line."""
    yield f"{name}()"
    arguments = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    for place, argument in enumerate(arguments):
        position = f" at {place}" if argument.kind <= argument.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({argument.replace(annotation=argument.empty)}){position}"


def of_class(name, kind):
    yield name
    if issubclass(kind, decklog.DecklogError):
        yield f"{name}.code = {kind.code}"
        yield from (f"{name} is a {base.__name__}" for base in kind.__bases__)
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind) if not field.name.startswith("_"))
    for owner in (base for base in kind.__mro__ if base.__module__.startswith("decklog")):
        yield from (f"{name}.{each}" for each in inspect.get_annotations(owner) if not each.startswith("_"))
        for member, value in vars(owner).items():
            is_pinned = bool({f"{name}.{member}", f"{name}.{member}()"} & pinned())  # The first release pinned hooks.
            if not member.startswith("_") and (is_pinned or not is_framework_hook(kind, member)):
                yield from of_function(f"{name}.{member}", value) if inspect.isfunction(value) else [f"{name}.{member}"]
    if name.rpartition(".")[2] in MADE_BY_USERS:
        yield from of_function(name, kind)


def of_python(store):
    """The async API is left out, since another test holds it equal to this one."""
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            yield from (
                of_class(full, value)
                if inspect.isclass(value)
                else of_function(full, value)
                if callable(value)
                else [full]
            )
    for part in HANDLES:
        yield from of_class(f"scope.{part}", type(getattr(store.agent("any"), part)))


def of_command(name, command):
    yield name
    for parameter in command.params:
        yield from (f"{name} {spelling}" for spelling in (*parameter.opts, *parameter.secondary_opts))
        yield from (f"{name} {parameter.opts[0]} {choice}" for choice in getattr(parameter.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for verb in command.list_commands(context):
            yield from of_command(f"{name} {verb}", command.get_command(context, verb))


def of_schema(name, schema):
    yield name
    for argument in schema.get("properties", ()):
        yield f"{name} {argument}{' required' * (argument in schema.get('required', ()))}"


def of_server(store):
    """The console's pages are for people, and are not pinned."""
    yield from (
        f"route {route.path}"
        for route in app.create(store).routes
        if not getattr(route, "path", "/console").startswith("/console")
    )
    for operation in OPERATIONS.values():
        yield from of_schema(f"operation {operation.name} for {operation.role}", operation.arguments.schema)
    for tool in mcp_tools.create_toolbox(Policy({KeyTemplate("refund:{order}"): False})).offered():
        yield from of_schema(f"tool {tool.name}", tool.schema)


def surface():
    with decklog.testing.store() as store:
        return {*of_python(store), *(f"$ {line}" for line in of_command("decklog", cli)), *of_server(store)}


def test_nothing_that_was_released_has_changed_or_gone():
    now = surface()
    gone = pinned() - now

    # An argument that was required may become optional.
    assert sorted(line for line in gone if line.removesuffix(" required") not in now) == []


def test_nothing_is_public_by_accident():
    assert sorted(surface() - pinned()) == [], "If these are for good, run: make reference"


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | surface())))
