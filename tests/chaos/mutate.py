"""Take each rule out of a copy of the source in turn, and show what then fails.

Exits with 1 if the loss of a rule goes unnoticed.

An edit of a numbered rule is judged by that rule's staged tests, and any other by a chaos run, which stops at its first
violation. Whether it meets one is a matter of chance, which --faults improves.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chaos.command import positive
from chaos.mutations import DESK_RULES, MUTATIONS, Mutation

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src" / "decklog"

_TESTS_FAILED = 1


@contextmanager
def _copy() -> Iterator[Path]:
    """A copy of the tests with the package among them, where their child processes too will import it from."""
    with tempfile.TemporaryDirectory(prefix="decklog-mutant-") as folder:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "tests", Path(folder, "tests"), ignore=ignore)
        shutil.copytree(SOURCE, Path(folder, "tests", "decklog"), ignore=ignore)
        shutil.copy(ROOT / "pyproject.toml", folder)
        yield Path(folder)


def _command(judge: str, rule: int | str, faults: int, copy: Path) -> list[str]:
    if judge == "checker":
        store = "postgres" if rule in (6, 7) else "sqlite"
        # What `status` shows is judged only at the end, and the work that is meant to stay undone needs no fault.
        count = 1 if rule == "status" else faults
        # A sound worker may have to sit out a lease of 30 seconds, on an observation or an effect outside a run.
        limits = ["--patience=40", "--grace=5", "--fail-fast"]
        return [
            "chaos",
            f"--work={'desk' if rule in DESK_RULES else 'jobs'}",
            f"--store={store}",
            f"--faults={count}",
            *limits,
        ]
    if judge == "model":
        return ["pytest", "--exitfirst", "--quiet", "tests/chaos/test_model.py"]
    prefix = f"test_rule_{rule}_"
    files = sorted(str(file) for file in copy.glob("tests/**/test_*.py") if f"def {prefix}" in file.read_text())
    return ["pytest", "--exitfirst", "--quiet", "-k", prefix, *files]


def _failure(command: list[str], copy: Path) -> str | None:
    """What the command printed, if it failed."""
    ended = subprocess.run(
        [sys.executable, "-B", "-m", *command],
        cwd=copy,
        env={**os.environ, "PYTHONPATH": str(copy / "tests")},
        capture_output=True,
        text=True,
    )
    gave_verdict = " failed" in ended.stdout or " violations" in ended.stdout
    if ended.returncode != 0 and not (ended.returncode == _TESTS_FAILED and gave_verdict):
        raise RuntimeError(f"{' '.join(command)} broke down:\n{ended.stdout}{ended.stderr}")
    return ended.stdout if ended.returncode != 0 else None


def _evidence(command: list[str], mutation: Mutation, copy: Path, sound: set[tuple[str, ...]]) -> str | None:
    """The command's output, if it passes the source as it is and fails it with the mutation, for the right reason."""
    if tuple(command) not in sound and (said := _failure(command, copy)):
        raise RuntimeError(f"{' '.join(command)} fails with every rule in place, so it can prove nothing:\n{said}")
    sound.add(tuple(command))
    file = copy / "tests" / "decklog" / mutation.file
    original = file.read_text()
    file.write_text(mutation.apply(original))
    try:
        said = _failure(command, copy)
    finally:
        file.write_text(original)
    return said if said is not None and mutation.finding in said else None


def main() -> int:
    rules = list(dict.fromkeys(str(mutation.rule) for mutation in MUTATIONS))
    parser = argparse.ArgumentParser(prog="python -m chaos.mutate", description=__doc__)
    parser.add_argument("rules", nargs="*", metavar="RULE", help=f"any of {', '.join(rules)} (default: all)")
    parser.add_argument(
        "--judge",
        choices=["staged", "model", "checker"],
        default="staged",
        help="for the numbered rules; the checker judges the others (default: %(default)s)",
    )
    parser.add_argument(
        "--faults", type=positive, default=400, help="in each run of the checker (default: %(default)s)"
    )
    options = parser.parse_args()
    if not set(options.rules) <= set(rules):
        parser.error(f"the rules are {', '.join(rules)}")

    missed = 0
    sound: set[tuple[str, ...]] = set()
    with _copy() as copy:
        for mutation in MUTATIONS:
            if str(mutation.rule) in (options.rules or rules):
                judge = options.judge if isinstance(mutation.rule, int) else "checker"
                command = _command(judge, mutation.rule, options.faults, copy)
                evidence = _evidence(command, mutation, copy, sound)
                missed += evidence is None
                verdict = "MISSED" if evidence is None else "caught"
                effort = f" ({evidence.splitlines()[0]})" if evidence and judge == "checker" else ""
                print(f"{verdict}  rule {mutation.rule}: {mutation.fault}{effort}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
