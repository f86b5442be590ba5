"""Finds the worker that MODULE:NAME means."""

import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import decklog
from decklog._cli import render
from decklog._worker.worker import BaseWorker, is_being_loaded

_MISSING = object()


def find(target: str) -> object:
    """Return what the target names. `NAME()` is called, and gives a coroutine if it is async."""
    place, _, name = target.rpartition(":")
    path = name.removesuffix("()").split(".")
    if not place or not all(map(str.isidentifier, path)):
        raise decklog.InvalidInput(
            f"{target!r} is not of the form MODULE:NAME. For the `worker` in desk.py, write: desk:worker"
        )
    module = _import(place)
    found: object = module
    for part in path:
        found = getattr(found, part, _MISSING)
    if found is _MISSING:
        origin = getattr(module, "__file__", None) or "a folder"
        raise decklog.NotFound(f"Module {place!r} ({origin}) has no {'.'.join(path)!r}. {_suggestion(place, module)}")
    if name.endswith("()") and callable(found):
        with running_users_code(f"Calling {target}"):
            return found()
    if not isinstance(found, BaseWorker):
        advice = f"If it returns one, write '{target}()'." if callable(found) else ""
        raise decklog.InvalidInput(f"{not_a_worker(target, found)} {_suggestion(place, module)} {advice}".rstrip())
    return found


def not_a_worker(target: str, value: object) -> str:
    return f"{target} is of the type {type(value).__name__}, and is not a decklog.Worker."


@contextmanager
def running_users_code(action: str) -> Iterator[None]:
    """Report an error with the lines of the user's code that led to it."""
    token = is_being_loaded.set(True)
    try:
        yield
    except (Exception, SystemExit) as error:
        if frames := [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)]:
            render.paragraph("".join(traceback.format_list(frames)), err=True)
        cause = str(error) if isinstance(error, decklog.DecklogError) else f"{type(error).__name__}: {error}"
        kind = decklog.StoreUnavailable if isinstance(error, decklog.StoreUnavailable) else decklog.InvalidInput
        raise kind(f"{action} failed, so no work was begun. {cause}") from None
    finally:
        is_being_loaded.reset(token)


def _import(place: str) -> ModuleType:
    """As with `python -m`, the current folder comes first. For a file's path, its own folder does."""
    is_file = place.endswith(".py") or os.sep in place
    folder, name = os.path.split(place.removesuffix(".py")) if is_file else ("", place)
    sys.path[:0] = dict.fromkeys([os.path.abspath(folder), os.getcwd()])
    with running_users_code(f"Importing {place!r}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):  # The module is there, and one that it imports is not.
                raise
    raise decklog.NotFound(
        f"There is no module {name!r} in {os.path.abspath(folder)} or on Python's path. Run this in the folder that "
        "holds it, or install it."
    )


def _suggestion(place: str, module: ModuleType) -> str:
    if workers := [f"{place}:{name}" for name, value in vars(module).items() if isinstance(value, BaseWorker)]:
        return f"Did you mean {' or '.join(workers)}?"
    return "Make one at the module's top level, as in: worker = decklog.Worker(agent)."


def _is_users(filename: str) -> bool:
    ours = (os.path.dirname(decklog.__file__), os.path.dirname(importlib.__file__), "<frozen ")
    return not filename.startswith(ours)
