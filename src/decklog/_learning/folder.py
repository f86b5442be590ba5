"""An adapter's folder: PEFT's two files, of which the weights carry decklog's record in their header.

The record and the weights are thus replaced by one rename, and no kill or full disk can part them. The configuration
beside them is the same for every adapter of one base model, and a folder keeps to its base model.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from decklog.errors import Busy, Refused

WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"
_PARTIAL = ".decklog-partial"
_OTHER_MODELS = ("adapter_model.bin", "config.json")


@dataclass(frozen=True)
class Manifest:
    """What an adapter was trained from. It holds no lesson's text."""

    id: str
    agent: str
    subject: str | None
    base: str
    epochs: int | None
    lessons: dict[str, int]
    """The id of each lesson, with the time of its rating in microseconds."""
    held_back: list[str]

    def to_metadata(self) -> dict[str, str]:
        return {"format": "pt", "decklog": json.dumps(asdict(self))}


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and keep other trainings out of it. A folder made for nothing is removed again."""
    is_new = not os.path.exists(folder)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        with writing(folder):
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy(f"Another `decklog learn` is writing to {folder}. Try again when it has ended.") from None
            _stage(folder, b"\n").unlink()  # This fails before the training would, and clears what a kill left.
        try:
            yield
        finally:
            if is_new and folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()
    finally:
        os.close(descriptor)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused(
            f"Cannot write the adapter to {folder}: {error.strerror}. Whatever adapter was there is still whole. "
            "Mend that, or name another folder."
        ) from error


def read_manifest(folder: Path) -> Manifest | None:
    """Return the record of the folder's adapter, or `None` if it has none. Anybody else's model is refused."""
    from safetensors import SafetensorError, safe_open

    foreign = f"{folder} holds a model or an adapter that `decklog learn` did not write. Name another folder."
    if any((folder / name).exists() for name in _OTHER_MODELS):
        raise Refused(foreign)
    if not (folder / WEIGHTS).exists():
        return None
    try:
        with safe_open(folder / WEIGHTS, framework="numpy") as weights:
            encoded = (weights.metadata() or {}).get("decklog")
        manifest = None if encoded is None else Manifest(**json.loads(encoded))
    except (OSError, SafetensorError, TypeError, ValueError) as error:
        raise Refused(f"Cannot read {folder / WEIGHTS} ({error}). Delete it, or name another folder.") from error
    if manifest is None:
        raise Refused(foreign)
    return manifest


def replace(folder: Path, config: bytes, weights: bytes) -> None:
    """Put an adapter in the place of the last one. The caller holds the lock."""
    with writing(folder):
        _stage(folder, config).replace(folder / CONFIG)
        _stage(folder, weights).replace(folder / WEIGHTS)


def sync(folder: Path) -> None:
    """Make the renames outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _stage(folder: Path, content: bytes) -> Path:
    partial = folder / _PARTIAL
    try:
        with partial.open("wb") as out:
            out.write(content)
            out.flush()
            os.fsync(out.fileno())
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    return partial
