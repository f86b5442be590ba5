"""How well a model does on what was held back, and whether a new adapter may replace the last."""

from dataclasses import dataclass

MAX_ORDINARY_RISE = 0.15


@dataclass(frozen=True)
class Scores:
    lessons_right: int
    """The held-back lessons whose reply the model gives word for word."""
    lesson_loss: float
    ordinary_loss: float
    """Each loss is the mean cross-entropy of a reply's token, in nats."""


def why_worse(new: Scores, base: Scores, last: Scores | None) -> str | None:
    """Say in what the new adapter falls short, if it does. A loss that is not a number falls short too."""
    if not new.ordinary_loss <= base.ordinary_loss * (1 + MAX_ORDINARY_RISE):
        return f"its loss on ordinary answers is more than {MAX_ORDINARY_RISE:.0%} above the base model's"
    if not new.lesson_loss < base.lesson_loss:
        return "it does no better than the base model on the lessons that were held back"
    # Replies in free text are never right word for word, so for them the loss decides.
    if last is not None and (new.lessons_right, -new.lesson_loss) < (last.lessons_right, -last.lesson_loss):
        return "it does worse than the last adapter on the lessons that were held back"
    return None
