"""Post a night's draft comments, but each point only once, in whatever words and whichever thread.

    python examples/commenter.py DRAFTS [--out FILE]

DRAFTS has one draft a line: the thread's name, a tab, and the comment. Posting appends to FILE, in place of a forum.
Run it again, or several at once: nothing is posted twice.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import decklog


def post(out: Path, thread: str, text: str) -> None:
    with out.open("a", encoding="utf-8") as file:
        file.write(json.dumps({"thread": thread, "text": text}) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("drafts", type=argparse.FileType(encoding="utf-8", errors="replace"))
    parser.add_argument("--out", type=Path, default=Path("posts.jsonl"))
    options = parser.parse_args()

    with decklog.open() as store:
        commenter = store.agent("commenter")
        for line in filter(str.strip, options.drafts):
            thread, _, text = line.strip().partition("\t")
            try:
                # The key allows one comment in a thread, and `says` one thread for a point.
                commenter.effect(
                    f"comment:{thread}",
                    partial(post, options.out),
                    args={"thread": thread, "text": text},
                    says=text,
                    safe_errors=[FileNotFoundError, PermissionError],
                )
            except decklog.DecklogError as refusal:
                print(f"held    {thread!r}: {text!r}\n        {refusal}")
            else:
                print(f"posted  {thread!r}: {text!r}")


if __name__ == "__main__":
    main()
