"""A warm parent that forks one worker after another, and sends each the signal in its orders.

It reads each `Life` as a line of JSON and answers in lines of JSON, so it can run behind any prefix command.
"""

import faulthandler
import gc
import importlib
import json
import logging
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, NoReturn, Self

import decklog
from chaos import doors, faults, worker
from chaos.desk import process
from chaos.life import Life

RANDOM_MOMENT = "at a random moment"

_HUNG = 1  # The code with which `faulthandler` ends a process.


class Host:
    """The harness's end of a host process."""

    def __init__(self, prefix: Sequence[str], env: Mapping[str, str]) -> None:
        self.prefix = tuple(prefix)
        self._killed = False
        path = os.pathsep.join(str(Path(file).parent.parent) for file in (decklog.__file__, __file__))
        self._process = subprocess.Popen(
            [*prefix, sys.executable, "-m", "chaos.host"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **env, "PYTHONPATH": path},
            text=True,
            process_group=0,  # Ctrl-C must not end it while its worker is frozen.
        )

    def live(self, life: Life) -> Iterator[dict[str, Any]]:
        """Run one worker to its end, and yield what is told of it."""
        with suppress(BrokenPipeError):  # The host has ended, which is dealt with below.
            print(json.dumps(asdict(life)), file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if not (told := json.loads(line)):
                return
            yield told
        if not self._killed:
            raise RuntimeError(f"A host ended with code {self._process.wait()}.")

    def kill(self) -> None:
        """End the host and its worker, which may be hanging."""
        if not self._killed:
            self._killed = True
            os.killpg(self._process.pid, signal.SIGKILL)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(BrokenPipeError):
            self._process.communicate()


def _tell(**message: object) -> None:
    os.write(sys.stdout.fileno(), json.dumps(message).encode() + b"\n")


def _supervise(life: Life, stacks: IO[str]) -> None:
    watched, ready = os.pipe()
    if (pid := os.fork()) == 0:
        _be_worker(life, ready, stacks)
    os.close(ready)
    at_random = life.signal is not None and life.point is None
    if at_random and os.read(watched, 1) and not select.select([watched], [], [], life.delay)[0]:
        os.kill(pid, life.signal)
    # A fault is counted from what the system says became of the worker, not from what was ordered.
    while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
        time.sleep(life.frozen_for)
        os.kill(pid, signal.SIGCONT)
        _tell(hit=faults.FREEZE, at=life.point or RANDOM_MOMENT)
    os.close(watched)
    code = os.waitstatus_to_exitcode(status)
    if life.signal == -code:  # SIGTERM too ends a process whose `decklog.Worker` is not running at that moment.
        _tell(hit=faults.KILL if life.signal == signal.SIGKILL else faults.TERMINATE, at=life.point or RANDOM_MOMENT)
    elif code != 0:
        stacks.seek(0)
        ending = "hung" if code == _HUNG else f"ended with code {code}"
        after = f" after interrupts ({life.interrupt})" if life.interrupt else ""
        _tell(error=f"a worker {ending}{after}:\n{stacks.read()}")


def _be_worker(life: Life, ready: int, stacks: IO[str]) -> NoReturn:
    def allow(seconds: float) -> None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=stacks)

    async def live() -> None:
        opened = await (worker if life.lasts is None else process).start(life, _tell)
        os.write(ready, b".")
        await opened.work(allow)
        os._exit(0)  # Closing the event loop would wait for what a cancelled task has left behind.

    try:
        faulthandler.enable(stacks)
        allow(life.patience)
        doors.drive(live(), aio=life.aio)
    except decklog.StoreUnavailable:
        time.sleep(0.05)
    except BaseException:
        _tell(error=f"a worker failed: {traceback.format_exc()[-2000:]}")
    finally:
        os._exit(0)


def _warm_up(life: Life) -> None:
    """Pay once for the imports and caches of a first run, which would otherwise be most of each worker's cost."""
    with (
        decklog.open(life.url, embedder=None) as store,
        store.agent(f"{life.agent}-warm-up").run(os.urandom(8).hex()) as run,
    ):
        run.effect(run.key, lambda: None)
    importlib.import_module("decklog._worker.ticker")  # A worker loads it only once it has a schedule.
    gc.freeze()


def main() -> None:
    logging.disable()
    warm = False
    for line in sys.stdin:
        life = Life(**json.loads(line))
        if not warm:
            _warm_up(life)
            warm = True
        with tempfile.TemporaryFile("w+") as stacks:
            _supervise(life, stacks)
        _tell()


if __name__ == "__main__":
    main()
