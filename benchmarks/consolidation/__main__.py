"""Plays two lives through consolidation, and prints what was kept beside the lasting facts, for labelling.

Run: python -m benchmarks.consolidation --llm-command CMD

A model wrote the lives, and listed each one's lasting facts in a file of its own before any run. In a life, `@` begins
a conversation at a time, `U:` is the user, `A:` the agent, and `+kind:` a memory that a program stored. `=` is a night
on which consolidation runs. The store's clock follows the life. Nobody reviews, so new rules stay untrusted.
"""

import tempfile
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import decklog
from decklog._cli import llm_command
from decklog._memory import requests

HERE = Path(__file__).parent
LIVES = sorted(path.stem for path in HERE.glob("*.life"))
TOKENIZER = "openai-community/gpt2"
SPEAKERS = {"U": "user", "A": "assistant"}


def play(life: str, ask: Callable[[str], str], tokenizer: Tokenizer) -> None:
    now, conversation, spent = 0.0, "", Counter[str]()

    def llm(prompt: str) -> str:
        answer = ask(prompt)
        spent.update(calls=1, prompt=len(tokenizer.encode(prompt).ids), answer=len(tokenizer.encode(answer).ids))
        return answer

    print(f"\n# {life}")
    with tempfile.TemporaryDirectory() as folder, decklog.open(Path(folder, "life.db"), clock=lambda: now) as store:
        scope = store.agent("assistant").subject(life)
        for line in filter(None, (HERE / f"{life}.life").read_text(encoding="utf-8").splitlines()):
            now += 60
            mark, _, text = line.partition(" ")
            if mark in "@=":
                now, conversation = datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp(), text
            if mark == "=":
                done = scope.memory.consolidate(llm)
                spent.update({name: len(listed) for name, listed in vars(done).items()})
                for change in done.refused:
                    print(f"Refused: {change.text!r}. {change.reason}")
            elif mark.startswith("+"):
                scope.memory.remember(text, kind=mark.strip("+:"))
            elif mark != "@":
                spent["messages"] += scope.history.append(conversation, [{"speaker": SPEAKERS[mark[0]], "text": text}])
        print_memories(scope)
    print("\n## Listed beforehand\n" + (HERE / f"{life}.facts").read_text(encoding="utf-8"))
    print("## Cost\n" + ", ".join(f"{name} {count:,}" for name, count in spent.items()))
    read, written = (100 * spent[name] / spent["messages"] for name in ("prompt", "answer"))
    print(f"GPT-2's tokens for a hundred messages: {read:,.0f} in prompts, and {written:,.0f} in answers.")


def print_memories(scope: decklog.Scope) -> None:
    print("\n## Memories at the end")
    for memory in scope.memory.all():
        until = memory.expires_at and f"until {memory.expires_at.date()}"
        marks = ", ".join(filter(None, [memory.kind, None if memory.trusted else "waiting", until]))
        print(f"- [{marks}] {memory.text}" + (f"\n    quote: {memory.origin.quote}" if memory.origin else ""))
    print("\n## Requests that wait")
    for request in scope._core.database.read(lambda tx: requests.list_open(tx, scope._address, None)):
        print(f"- {request.action}: {request.memory.text}", f"-> {request.successor.text}" if request.successor else "")


@click.command(help=__doc__)
@click.option(
    "--llm-command", "line", required=True, help="It reads a prompt on standard input, and prints the answer."
)
@click.option("--life", "lives", type=click.Choice(LIVES), multiple=True, default=LIVES)
@click.option("--timeout", default=900.0, help="The seconds that one answer may take.")
def main(line: str, lives: tuple[str, ...], timeout: float) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json"))
    for life in lives:
        play(life, partial(llm_command.ask, line, timeout), tokenizer)


if __name__ == "__main__":
    main()
