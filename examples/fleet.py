"""A fleet of workers that drains a queue of runs, and gives up on one that keeps failing.

    python examples/fleet.py FILE... --out FOLDER [--workers 4]

Each run counts the words of one text file, and appends the count to FOLDER/counts.jsonl, once. Kill it at any moment
and start it again. A file that is not UTF-8 fails three times, and is then left for `decklog status` to show.
"""

import argparse
import json
import multiprocessing
from pathlib import Path

import decklog

AGENT = "word-counter"


def count_words(path: str) -> int:
    return len(Path(path).read_text(encoding="utf-8").split())


def count(run: decklog.Run) -> None:
    report = Path(run.scope.subject_name)  # Each report is a subject, with runs and keys of its own.

    def append(path: str, words: int) -> None:
        with report.open("a") as lines:
            lines.write(json.dumps({"path": path, "words": words}) + "\n")

    def find(path: str, words: int) -> decklog.Happened | decklog.Absent:
        written = any(json.loads(line)["path"] == path for line in report.read_text().splitlines())
        return decklog.Happened() if written else decklog.Absent()

    words = run.step("count", count_words, args={"path": run.input})
    probe = decklog.Probe(find, settle=0)  # A write to a local file shows at once.
    run.effect(f"report:{run.input}", append, args={"path": run.input, "words": words}, recover=probe)


def work() -> None:
    with decklog.open() as store:
        worker = decklog.Worker(store.agent(AGENT))
        worker.task("count", max_attempts=3, backoff=(0, 0))(count)  # A local file gains nothing from a rest.
        worker.run(until_idle=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--workers", type=int, default=4)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    report = options.out.resolve() / "counts.jsonl"
    report.touch()

    with decklog.open() as store:
        queue = store.agent(AGENT).subject(str(report))
        for path in map(Path.resolve, options.files):
            queue.runs.create(f"count:{path}", input=str(path))
        workers = [multiprocessing.Process(target=work) for _ in range(options.workers)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        for run in queue.runs.all(limit=None):
            print(f"{run.status:8} {run.input!r} {run.error or ''}".rstrip())


if __name__ == "__main__":
    main()
