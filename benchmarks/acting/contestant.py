"""A process that has imported one engine, in that engine's environment, and forks workers for it on request."""

import importlib
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, Self

from benchmarks import peers
from benchmarks.acting import trials
from benchmarks.acting.crew import FORKS, Crew, Shift
from benchmarks.acting.engines import Engine

NAMES = ("decklog", "DBOS", "LangGraph")


class Contestant:
    """The near end. `under` is a command to run the process under, such as strace."""

    def __init__(self, name: str, under: Sequence[str] = ()) -> None:
        self.name = name
        python = sys.executable if name == "decklog" else peers.python()
        self._process = subprocess.Popen(
            [*under, python, "-m", __name__, name],
            cwd=peers.ROOT,
            env=peers.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.communicate()

    def ask(self, job: str, *args: object) -> Any:
        """Call a method of `Jobs` at the far end."""
        pickle.dump((job, args), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)


class Jobs:
    def __init__(self, engine: type[Engine]) -> None:
        self._engine = engine
        self._crew: Crew | None = None

    def hire(self, store: str, workers: int) -> None:
        self._crew = Crew(self._engine, store, workers)

    def work(self, effects_each: int, how: str = "run") -> Shift:
        return self._crew.work(effects_each, how)

    def dismiss(self) -> None:
        self._crew.dismiss()

    def hold(self, fault: str | None, stores: list[str]) -> list[trials.Outcome]:
        """Stage the fault on all the stores at once, since a trial is mostly waiting."""
        with ProcessPoolExecutor(len(stores), FORKS) as pool:
            return list(pool.map(partial(trials.hold, self._engine, fault), stores))


def _serve(name: str) -> None:
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Whatever an engine prints must not be taken for an answer.
    jobs = Jobs(importlib.import_module(f"benchmarks.acting.engines.with_{name.lower()}").Engine)
    while sys.stdin.buffer.peek(1):
        job, args = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(jobs, job)(*args), answers)


if __name__ == "__main__":
    _serve(sys.argv[1])
