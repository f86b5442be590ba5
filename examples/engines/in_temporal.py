"""An effect inside a Temporal activity. Run it twice in an empty folder, with the address of Temporal's server.

It is killed once, and then finishes its workflow. With --plain the activity calls the bank itself, and pays twice.
"""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import bank

    import decklog


class Activities:
    def __init__(self, desk: decklog.Scope) -> None:
        self.desk = desk

    @activity.defn
    def refund(self, order: int) -> str:
        if "--plain" in sys.argv:
            return bank.refund(order)
        probe = decklog.Probe(bank.find_refund)
        return self.desk.effect(f"refund:{order}", bank.refund, args={"order": order}, recover=probe)


@workflow.defn
class Complaint:
    @workflow.run
    async def run(self, order: int) -> str:
        return await workflow.execute_activity_method(
            Activities.refund,
            order,
            start_to_close_timeout=timedelta(seconds=10),  # This must outlast the probe's `settle`.
            retry_policy=RetryPolicy(non_retryable_error_types=["ArgumentsChanged", "Denied", "Rejected"]),
        )


async def main(address: str) -> None:
    client, queue = await Client.connect(address), f"refunds-{Path.cwd().name}"
    handle = await client.start_workflow(
        Complaint.run,
        4711,
        id=f"{queue}:4711",
        task_queue=queue,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
    )
    with decklog.open("decklog.db", embedder=None) as store, ThreadPoolExecutor() as threads:
        async with Worker(
            client,
            task_queue=queue,
            workflows=[Complaint],
            activities=[Activities(store.agent("desk")).refund],
            activity_executor=threads,
            max_concurrent_activities=4,
        ):
            print(await handle.result())


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
