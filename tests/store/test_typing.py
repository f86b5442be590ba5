"""A type checker sees the signature of a tool, the options of an effect, and the result's type where JSON keeps it."""

import os
import sys
from pathlib import Path


def test_the_public_api_has_the_types_that_it_promises(children):
    usage = Path(__file__).with_name("typed_usage.py")
    mypy = (sys.executable, "-m", "mypy", "--strict", "--cache-dir", os.devnull)  # Lint may be writing the usual cache.
    checked = children.start(*mypy, usage, cwd=Path(__file__).parents[2]).wait(300)
    assert checked.returncode == 0, checked.stdout
