"""Trains LoRA weights on the lessons' replies with transformers' `Trainer`, anchored to the base model's answers."""

import json
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch
import transformers

from decklog._history.ratings import Turn
from decklog._learning import ordinary, packing
from decklog._learning.examples import Encoder, Example
from decklog._learning.scores import Scores
from decklog._storage import values
from decklog.errors import Refused

# These are customary for LoRA. Were the first two to change, a folder would have to replace both its files at once.
_RANK, _ALPHA = 16, 32
_LEARNING_RATE, _WARMUP_SHARE = 5e-4, 0.1
_EPOCHS, _MIN_STEPS = 5, 100
_LESSONS_PER_STEP = 4  # Small steps learn the most from each token, which is what a CPU is short of.

# A model that has forgotten how to chat shows it in the first words, so many short anchors beat a few long ones.
_ANCHOR_TOKENS = 20
_LIKELIEST = 64  # The rest of the vocabulary counts as one token, which keeps an anchor to a few kilobytes.
_ANSWERS_AT_ONCE = 32
_SEED = 0


class Student:
    """A base model with fresh LoRA weights, which change nothing until they are trained."""

    def __init__(self, base: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        transformers.set_seed(_SEED)
        self.device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        dtype = torch.bfloat16 if self.device == "cuda" and torch.cuda.is_bf16_supported() else torch.float32
        with _loading(base):
            tokenizer = transformers.AutoTokenizer.from_pretrained(base, trust_remote_code=False)
        if not tokenizer.chat_template:
            raise Refused(
                f"The base model {base} has no chat template, so it cannot be taught replies. Choose one that was "
                "tuned to chat. Its name often ends in -Instruct."
            )
        with _loading(base):
            model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=dtype, trust_remote_code=False)
            lora = peft.LoraConfig(r=_RANK, lora_alpha=_ALPHA, target_modules="all-linear", task_type="CAUSAL_LM")
            self._model = peft.get_peft_model(model, lora).to(self.device).eval()
        self.encoder = Encoder(base, tokenizer, getattr(model.config, "max_position_embeddings", None))
        self._ordinary = [
            self.encoder.example([Turn(role="user", content=asked), Turn(role="assistant", content=answer)])
            for asked, answer in ordinary.HELD_BACK.items()
        ]
        self._row_tokens = packing.row_tokens_for(self._model, *self._ordinary[:2])

    def score(self, lessons: Sequence[Example]) -> Scores:
        with _short_of_room():
            right, lesson_loss = self._test(lessons)
            return Scores(right, lesson_loss, self._test(self._ordinary)[1])

    def score_saved(self, weights: Path, lessons: Sequence[Example]) -> Scores:
        """Score an earlier adapter, and put the fresh weights back."""
        fresh, saved = self._weights(), safetensors.torch.load_file(weights)
        if {name: each.shape for name, each in saved.items()} != {name: each.shape for name, each in fresh.items()}:
            raise Refused(f"{weights} does not fit the base model, which must have changed. Name another folder.")
        peft.set_peft_model_state_dict(self._model, saved)
        scores = self.score(lessons)
        peft.set_peft_model_state_dict(self._model, fresh)
        return scores

    def train(self, lessons: Sequence[Example], epochs: int | None, progress: Callable[[int, int], None]) -> None:
        per_epoch = math.ceil(len(lessons) / _LESSONS_PER_STEP)
        steps = max(_MIN_STEPS, _EPOCHS * per_epoch) if epochs is None else epochs * per_epoch
        progress(0, steps)
        with _short_of_room(), tempfile.TemporaryDirectory() as unused:
            anchors = cycle(self._anchors(ordinary.ANCHORS[:steps]))
            trainer = _AnchoredTrainer(
                self._model,
                transformers.TrainingArguments(
                    unused,
                    max_steps=steps,
                    per_device_train_batch_size=_LESSONS_PER_STEP,
                    learning_rate=_LEARNING_RATE,
                    warmup_steps=math.ceil(_WARMUP_SHARE * steps),
                    seed=_SEED,
                    save_strategy="no",
                    logging_strategy="no",
                    report_to="none",
                    disable_tqdm=True,
                    remove_unused_columns=False,
                    dataloader_pin_memory=False,
                ),
                data_collator=lambda batch: {"examples": [*batch, next(anchors)]},
                train_dataset=list(lessons),
                callbacks=[_Reporter(progress)],
            )
            trainer.row_tokens = self._row_tokens
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
        self._model.eval()

    def save(self, metadata: dict[str, str]) -> tuple[bytes, bytes]:
        """Return the contents of PEFT's two files: the configuration, and the weights."""
        config = self._model.active_peft_config.to_dict() | {"inference_mode": True}
        encoded = json.dumps(config, indent=2, sort_keys=True, default=sorted).encode()
        return encoded, safetensors.torch.save(self._weights(), metadata)

    def _weights(self) -> dict[str, torch.Tensor]:
        state = peft.get_peft_model_state_dict(self._model, save_embedding_layers=False)
        return {name: each.detach().to("cpu", copy=True).contiguous() for name, each in state.items()}

    def _test(self, examples: Sequence[Example]) -> tuple[int, float]:
        right, loss = 0, 0.0
        with torch.no_grad():
            for row in packing.pack(examples, self._row_tokens):
                for example, predicted in zip(row.examples, row.predict(self._model), strict=True):
                    right += predicted.argmax(-1).tolist() == example.reply
                    loss += float(_cross_entropy(example, predicted)) * len(example.reply)
        return right, loss / sum(len(example.reply) for example in examples)

    def _anchors(self, texts: Sequence[str]) -> list[Example]:
        """Have the base model answer, and keep what it thought likely, so that training never has to run it again."""
        prompts, anchors = [self.encoder.prompt(text) for text in texts], []
        for start in range(0, len(prompts), _ANSWERS_AT_ONCE):
            batch = prompts[start : start + _ANSWERS_AT_ONCE]
            width = max(map(len, batch))
            padded = torch.tensor([[0] * (width - len(each)) + each for each in batch], device=self.device)
            mask = torch.tensor([[0] * (width - len(each)) + [1] * len(each) for each in batch], device=self.device)
            with self._model.disable_adapter():
                answered = self._model.generate(
                    input_ids=padded,
                    attention_mask=mask,
                    max_new_tokens=_ANCHOR_TOKENS,
                    do_sample=False,
                    num_beams=1,
                    output_logits=True,
                    return_dict_in_generate=True,
                )
            likeliest = [logits.float().softmax(-1).topk(_LIKELIEST) for logits in answered.logits]
            chances, ids = (torch.stack(each, 1) for each in zip(*likeliest, strict=True))
            for number, reply in enumerate(answered.sequences[:, width:].tolist()):
                end = self._reply_length(reply)
                anchors.append(Example(batch[number], reply[:end], (chances[number, :end], ids[number, :end])))
        return anchors

    def _reply_length(self, tokens: list[int]) -> int:
        stop = self._model.generation_config.eos_token_id
        stops = stop if isinstance(stop, list) else [stop]
        return next((place for place, token in enumerate(tokens, 1) if token in stops), len(tokens))


class _AnchoredTrainer(transformers.Trainer):
    row_tokens = 0

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        """The loss is the lessons' mean cross-entropy plus the anchor's divergence. One row is in memory at a time."""
        self.model.train()
        examples: list[Example] = inputs["examples"]
        total = torch.zeros((), device=self.model.device)
        for row in packing.pack(examples, self.row_tokens):
            losses = [
                _cross_entropy(example, predicted) / (len(examples) - 1)
                if example.likeliest is None
                else _divergence(*example.likeliest, predicted)
                for example, predicted in zip(row.examples, row.predict(self.model), strict=True)
            ]
            loss = torch.stack(losses).sum()
            self.accelerator.backward(loss)
            total += loss.detach()
        return total


class _Reporter(transformers.TrainerCallback):
    def __init__(self, progress: Callable[[int, int], None]) -> None:
        self._progress = progress

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._progress(state.global_step, state.max_steps)


def _cross_entropy(example: Example, predicted: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.nll_loss(predicted, torch.tensor(example.reply, device=predicted.device))


def _divergence(chances: torch.Tensor, ids: torch.Tensor, predicted: torch.Tensor) -> torch.Tensor:
    """Return KL(base ‖ student) for a token of the answer, over the base model's likeliest tokens and the rest."""
    base = torch.cat([chances, (1 - chances.sum(-1, keepdim=True)).clamp(min=0)], -1)
    rest = predicted.scatter(-1, ids, torch.finfo(predicted.dtype).min).logsumexp(-1, keepdim=True)
    return torch.nn.functional.kl_div(torch.cat([predicted.gather(-1, ids), rest], -1), base, reduction="batchmean")


@contextmanager
def _loading(base: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub, each format and each architecture raise errors of their own.
        raise Refused(
            f"The base model {base} could not be loaded ({values.excerpt(' '.join(str(error).split()), 300)}). Check "
            "its name, the network and the disk, or pass the folder of a causal language model."
        ) from error


@contextmanager
def _short_of_room() -> Iterator[None]:
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError) as error:
        raise Refused("The training ran out of memory, and wrote nothing. Choose a smaller base model.") from error
    except OSError as error:
        raise Refused(f"The training failed, and wrote nothing: {error}. Mend that, and train again.") from error
