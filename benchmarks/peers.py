"""The environments of the systems that decklog is compared with, kept apart since their pins are not ours."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

_NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "MEM0_TELEMETRY": "False",
    "ORT_DISABLE_TELEMETRY": "1",
}


def python(requirements: str = "peers.txt") -> Path:
    """The interpreter of the environment for this file in benchmarks/, which is the same Python as this one.

    Each file has an environment of its own, which is installed again when the file has changed.
    """
    pins = ROOT / "benchmarks" / requirements
    folder = ROOT / f".venv-{pins.stem}"
    interpreter, installed, wanted = folder / "bin" / "python", folder / ".installed", pins.read_text()
    with pins.open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # Two benchmarks may start together.
        if not installed.exists() or installed.read_text() != wanted:
            uv = [sys.executable, "-m", "uv", "--quiet"]
            install = [*uv, "pip", "install", "--exact", "--compile-bytecode", "--python", interpreter]
            subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
            subprocess.run([*install, "--requirements", pins], check=True)
            installed.write_text(wanted)
    return interpreter


def environment() -> dict[str, str]:
    """This process's variables, with telemetry off, and without any that would configure a peer."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("DBOS", "LANGSMITH", "OTEL"))}
    return {**kept, **_NO_TELEMETRY}
