"""The commands that rate replies, write them out as lessons, and train them into an adapter."""

import json
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click

import decklog
from decklog._cli import render
from decklog._cli.export import output_file
from decklog._cli.invocation import Invocation, command, label
from decklog._cli.progress import progress_bars
from decklog._history import ratings
from decklog._learning import adapters, folder as folders, learner


@command("rate")
@click.argument("conversation")
@click.argument("message_id", metavar="ID")
@click.option("--good/--bad", default=None, help="Whether the reply was right.")
@click.option("--better", metavar="TEXT", help="What the agent should have said. Alone, it implies --bad.")
def rate(call: Invocation, conversation: str, message_id: str, good: bool | None, better: str | None) -> None:
    """Say whether one of the agent's replies was good, or what would have been better.

    A good reply or a better one is a lesson, for `decklog lessons` and `decklog learn`. Rating a reply again replaces
    its rating. `decklog search` shows conversations and ids.
    """
    if good is None and better is None:
        raise decklog.InvalidInput("Say how the reply was: pass --good, --bad or --better TEXT.")
    call.scope_for_decision(call.open()).history.rate(conversation, message_id, good=bool(good), better=better)
    consequence = "It is a lesson." if good else "It teaches nothing without --better."
    if better is not None:
        consequence = "The better reply is a lesson."
    call.output(
        {"conversation": conversation, "id": message_id, "good": bool(good), "better": better},
        f"Rated {message_id!r} as {'good' if good else 'bad'}. {consequence}",
    )


@command("lessons")
@click.argument("file")
def lessons(call: Invocation, file: str) -> None:
    """Write the scope's rated replies to FILE, as training data.

    FILE is JSON Lines of `messages`, as trainers and hosted fine-tuning take them, and only its owner may read it.
    Give - for standard output.

    A lesson has up to 20 messages before the reply, and the conversation's first if `system` said it. Everyone but the
    agent becomes `user`, and a run of messages in one role is joined. An earlier reply that was rated bad has "weight":
    0. If your trainer ignores that, train on the last message only.
    """
    store = call.open()
    scope = call.scope(store)
    found, unused = store._core.database.read(lambda tx: ratings.read_lessons(tx, scope._address))
    if not found:
        raise decklog.NotFound(
            f"There are no lessons in {label(scope)}, so nothing was written. Rate replies as good, or give better "
            "ones, or check --agent and --subject."
        )
    if unused:
        render.warn(f"Ratings that teach nothing, for want of a good reply or of a message before it: {unused:,}.")
    if file == "-":
        try:
            _write_lessons(found, sys.stdout.buffer)
        except OSError as error:
            raise decklog.Refused(f"The lessons could not be written: {error.strerror}. Mend that.") from error
        return
    with output_file(store._core, file) as out:
        _write_lessons(found, out)
    call.output({"file": file, "lessons": len(found)}, f"Lessons written to {file}: {len(found):,}.")


def _write_lessons(found: Sequence[ratings.Lesson], out: BinaryIO) -> None:
    for lesson in found:
        out.write(f"{json.dumps({'messages': lesson.messages})}\n".encode())
    out.flush()


@command("learn")
@click.option("--base", required=True, metavar="MODEL", help="A chat model: its name on Hugging Face, or its folder.")
@click.option("--out", required=True, metavar="FOLDER", help="Where the adapter is kept.")
@click.option(
    "--epochs",
    type=click.IntRange(1, 1_000),
    metavar="N",
    help="How often to go through the lessons.  [default: 5, or enough for 100 steps]",
)
def learn(call: Invocation, base: str, out: str, epochs: int | None) -> None:
    """Train the scope's lessons into a LoRA adapter. It needs the extra `learn`.

    Some lessons and some ordinary prompts are held back, to compare before and after. If the new adapter is worse, the
    folder is left as it was, and the exit code is 1.

    Each training starts from the base model and uses every lesson, since new lessons alone would wipe out the old. It
    holds the model to its own answers to 80 ordinary prompts, nearly all in English. It uses a GPU if PyTorch finds
    one, but has been tested only on a CPU.

    It needs 10 different lessons, and holds back one in ten, from 2 to 100. The new adapter is worse if its loss on
    ordinary answers is over 15% above the base model's, if its loss on the held-back lessons is no lower than the base
    model's, or if it gets fewer of them right than the last adapter, or as many at a higher loss. With few lessons,
    chance can decide that last test. A new folder does without it, as does one whose adapter holds an erased lesson.

    A lesson over 1,024 tokens loses its oldest exchanges. One that still does not fit, or that has a control token of
    the model, is left out with a warning.

    A folder serves one scope and one base model, and a second training in it at the same time exits with 75. It holds
    PEFT's two files. The header of the weights records the scope, the base model and the lessons' ids under `decklog`.
    A kill or a full disk leaves the last adapter whole.
    """
    store = call.open()
    scope = call.scope(store)._address
    with progress_bars() as progress:
        report = learner.learn(store._core, scope, base, out, epochs=epochs, progress=partial(progress, "Training"))
    if call.json:
        render.print_json(report)
    else:
        _print_report(report)
    for adapter in store._core.database.read(lambda tx: adapters.list_of(tx, [scope.id])):
        if adapter.erased_lessons:
            render.warn(adapter.problem)
    sys.exit(1 if report.outcome == "worse" else 0)


def _print_report(report: learner.Report) -> None:
    if report.outcome == "unchanged":
        render.line(f"The adapter in {report.folder} has these lessons already, so nothing was trained.")
        return
    render.line(f"Trained on {report.trained:,} lessons ({report.device}), and held back {report.held_back:,}.")
    models = {"before (base model)": report.before, "before (last adapter)": report.last, "after": report.after}
    render.table(
        ["MODEL", "HELD-BACK LESSONS RIGHT", "THEIR LOSS", "LOSS ON ORDINARY ANSWERS"],
        [
            (
                name,
                f"{each.lessons_right} of {report.held_back}",
                f"{each.lesson_loss:.3f}",
                f"{each.ordinary_loss:.3f}",
            )
            for name, each in models.items()
            if each is not None
        ],
    )
    if report.why is None:
        render.line(f"Wrote the adapter to {report.folder}.")
    else:
        render.line(f"The new adapter was not kept, since {report.why}. {report.folder} is as it was.")


@command("adapters", agent_help="Only this agent and its subjects.")
@click.option("--forget", metavar="FOLDER", help="Drop the record of an adapter that you have deleted.")
def list_adapters(call: Invocation, forget: str | None) -> None:
    """List the adapters that `decklog learn` wrote, with the erased lessons that each still holds."""
    database = call.open()._core.database
    found = database.read(lambda tx: adapters.list_under(tx, call.agent, call.subject))
    if forget is not None:
        folder = os.path.realpath(forget)
        if not (gone := [adapter for adapter in found if adapter.folder == folder]):
            raise decklog.NotFound(f"No adapter in {folder} is on record. See which are: decklog adapters")
        if os.path.exists(Path(folder, folders.WEIGHTS)):
            raise decklog.Refused(f"{folder} still holds an adapter, so its record stays. Delete the folder first.")
        for adapter in gone:
            database.write(partial(adapters.forget, scope_id=adapter.scope_id, adapter_id=adapter.id))
        call.output({"folder": folder, "forgotten": True}, f"Forgot the adapter that was in {folder}.")
    elif call.json:
        render.print_json({"adapters": [_to_json(adapter) for adapter in found]})
    elif found:
        render.table(
            ["FOLDER", "SCOPE", "BASE", "TRAINED", "LESSONS", "ERASED"],
            [
                (each.folder, each.scope or "(erased)", each.base, each.trained_at, each.lessons, each.erased_lessons)
                for each in found
            ],
        )
    else:
        render.line("No adapter is on record.", err=True)


def _to_json(adapter: adapters.Adapter) -> dict[str, object]:
    fields = {name: value for name, value in render.public_fields(adapter).items() if not name.startswith("scope")}
    return {
        **fields,
        "agent": adapter.scope and adapter.scope.agent,
        "subject": adapter.scope and adapter.scope.subject,
    }
