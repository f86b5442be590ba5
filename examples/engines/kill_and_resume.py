"""Run both recipes, with and without decklog, and count what the bank paid. `make engines` runs this."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from temporalio.testing import WorkflowEnvironment

HERE = Path(__file__).resolve().parent
TIMEOUT = 120


def payments(script: str, *args: str) -> int:
    """Run a recipe until the bank kills it, and again until its workflow has ended."""
    command = [sys.executable, HERE / script, *args]
    with tempfile.TemporaryDirectory() as folder:
        first = subprocess.run(command, cwd=folder, timeout=TIMEOUT)
        if first.returncode != -signal.SIGKILL:
            sys.exit(f"{script} should have been killed after the call, but ended with status {first.returncode}.")
        second = subprocess.run(command, cwd=folder, timeout=TIMEOUT, stdout=subprocess.PIPE, text=True, check=True)
        if "receipt-4711" not in second.stdout.splitlines():
            sys.exit(f"{script} should have finished with the receipt, but printed {second.stdout!r}.")
        return len(Path(folder, "ledger.txt").read_text().split())


def compare(where: str, script: str, *args: str) -> None:
    plain, with_effect = payments(script, *args, "--plain"), payments(script, *args)
    print(f"{where}, killed after the call: {plain} payments by itself, {with_effect} with an effect inside.")
    if (plain, with_effect) != (2, 1):
        sys.exit("It should have paid twice by itself, and once with an effect inside.")


async def main() -> None:
    if (temporal := shutil.which("temporal")) is None:
        sys.exit("The `temporal` command is not on the PATH. Install Temporal's CLI, which has its server.")
    for name in [name for name in os.environ if name.startswith(("DBOS", "OTEL", "TEMPORAL", "DECKLOG"))]:
        del os.environ[name]  # None of these may lead the recipes to a real service.
    compare("A DBOS step", "in_dbos.py")
    async with await WorkflowEnvironment.start_local(
        dev_server_existing_path=temporal,
        dev_server_log_level="never",
        dev_server_extra_args=["--dynamic-config-value", "frontend.enableServerVersionCheck=false"],
    ) as server:
        compare("A Temporal activity", "in_temporal.py", server.client.service_client.config.target_host)


if __name__ == "__main__":
    asyncio.run(main())
