"""Take each of the seven rules out of a copy of the source in turn, and show what then fails.

Exits with 1 if the loss of a rule goes unnoticed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src" / "decklog"

_TESTS_FAILED = 1


@dataclass(frozen=True)
class Mutation:
    rule: int
    fault: str
    file: str
    old: str
    new: str

    def apply(self, source: str) -> str:
        if source.count(self.old) != 1:
            raise LookupError(f"{self.file} no longer has {self.old!r} exactly once. Bring this mutation up to date.")
        return source.replace(self.old, self.new)


MUTATIONS = [
    Mutation(
        1,
        "An absence counts with no wait for `settle`",
        "_handles/protocol.py",
        "yield Sleep(asked.wait / values.SECOND)",
        "pass",
    ),
    Mutation(
        1, "An absence counts while an attempt is not over", "_work/outcomes.py", "if asked.wait is None:", "if False:"
    ),
    Mutation(
        1,
        "An absence counts though the effect has changed",
        "_work/outcomes.py",
        "if effect.version != asked.version:",
        "if False:",
    ),
    Mutation(
        2,
        "An expired lease ends an attempt",
        "_work/attempts.py",
        "and self.holder.is_gone():",
        "and (self.holder.is_gone() or self.expires_at <= now):",
    ),
    Mutation(
        3,
        "A person may write off an attempt that is not over",
        "_work/outcomes.py",
        "if acting and not worker_stopped:",
        "if False:",
    ),
    Mutation(
        3,
        "A person's word counts for any version",
        "_work/effects.py",
        "if version is not None and version != effect.version:",
        "if False:",
    ),
    Mutation(
        4,
        "A safe error clears an earlier doubt",
        "_work/outcomes.py",
        'if said.outcome == "failed" and effect.doubtful else',
        "if False else",
    ),
    Mutation(
        5,
        "An earlier attempt's failure counts",
        "_work/outcomes.py",
        "if attempt is not effect.attempts[-1] or effect.status",
        "if effect.status",
    ),
    Mutation(5, "An attempt may report twice", "_work/outcomes.py", "if attempt.outcome is None or (", "if True or ("),
    Mutation(
        6,
        "A commit in doubt counts as made",
        "_storage/postgres.py",
        "(doubt := tx.commit()):",
        "(doubt := tx.commit()) and False:",
    ),
    Mutation(
        7,
        "The intent does not lock its run",
        "_work/runs.py",
        "key = leases.name_on(ticket)\n    run, lease = lock(tx, scope, key)",
        'key = leases.name_on(ticket)\n    run, lease = TABLE.get(tx, scope, key), leases.read(tx, scope, "run", key)',
    ),
    Mutation(
        7,
        "The intent does not lock its readings",
        "_work/readings.py",
        "stored = _lock(tx, reading._scope, reading.key)",
        "tx.lock = lambda *name: None\n    stored = _lock(tx, reading._scope, reading.key)\n    del tx.lock",
    ),
    Mutation(7, "Reservations are not serialised", "_memory/said.py", "index.lock(tx, CORPUS, scope)", "pass"),
]


@contextmanager
def _copy() -> Iterator[Path]:
    """A copy of the tests with the package among them, where their child processes too will import it from."""
    with tempfile.TemporaryDirectory(prefix="decklog-mutant-") as folder:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "tests", Path(folder, "tests"), ignore=ignore)
        shutil.copytree(SOURCE, Path(folder, "tests", "decklog"), ignore=ignore)
        shutil.copy(ROOT / "pyproject.toml", folder)
        yield Path(folder)


def _command(judge: str, rule: int, copy: Path) -> list[str]:
    if judge == "checker":
        return ["chaos", "--store", "postgres" if rule >= 6 else "sqlite", "--faults", "600"]
    if judge == "model":
        return ["pytest", "--exitfirst", "--quiet", "tests/chaos/test_model.py"]
    prefix = f"test_rule_{rule}_"
    files = sorted(str(file) for file in copy.glob("tests/**/test_*.py") if f"def {prefix}" in file.read_text())
    return ["pytest", "--exitfirst", "--quiet", "-k", prefix, *files]


def _fails(command: list[str], copy: Path) -> bool:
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
    return ended.returncode != 0


def _notices(judge: str, mutation: Mutation, copy: Path, sound: set[tuple[str, ...]]) -> bool:
    """Whether the judge passes the source as it is, and fails it with the mutation."""
    command = _command(judge, mutation.rule, copy)
    if tuple(command) not in sound and _fails(command, copy):
        raise RuntimeError(f"{' '.join(command)} fails with every rule in place, so its failure would prove nothing.")
    sound.add(tuple(command))
    file = copy / "tests" / "decklog" / mutation.file
    original = file.read_text()
    file.write_text(mutation.apply(original))
    try:
        return _fails(command, copy)
    finally:
        file.write_text(original)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos.mutate", description=__doc__)
    parser.add_argument("rules", type=int, nargs="*", metavar="RULE", help="from 1 to 7 (default: all)")
    parser.add_argument("--judge", choices=["staged", "model", "checker"], default="staged")
    options = parser.parse_args()
    if not set(options.rules) <= {mutation.rule for mutation in MUTATIONS}:
        parser.error("the rules are numbered from 1 to 7")

    missed = 0
    sound: set[tuple[str, ...]] = set()
    with _copy() as copy:
        for mutation in MUTATIONS:
            if mutation.rule in (options.rules or [mutation.rule]):
                noticed = _notices(options.judge, mutation, copy, sound)
                missed += not noticed
                print(f"{'caught' if noticed else 'MISSED'}  rule {mutation.rule}: {mutation.fault}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
