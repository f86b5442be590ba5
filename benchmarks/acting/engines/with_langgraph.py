"""LangGraph: a graph whose one node makes a payment, checkpointed to disk before the next."""

import sqlite3
from typing import TypedDict

import psycopg
from benchmarks.acting.engines import Agent, is_postgres
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from psycopg.rows import dict_row


class Progress(TypedDict, total=False):
    paid: int
    payments: int
    receipt: object


class Engine:
    def __init__(self, store: str, worker: str, agent: Agent, lease: float = 30) -> None:
        def pay(progress: Progress) -> Progress:
            payee, amount = agent.plan[progress["paid"]]
            agent.before_payment(payee)
            return {"receipt": agent.pay(payee, amount), "paid": progress["paid"] + 1}

        graph = StateGraph(Progress).add_node("pay", pay).add_edge(START, "pay")
        graph.add_conditional_edges("pay", lambda progress: "pay" if progress["paid"] < progress["payments"] else END)
        self._graph = graph.compile(checkpointer=_checkpointer(store))

    def run(self, key: str, payments: int) -> None:
        config = {"configurable": {"thread_id": key}, "recursion_limit": payments + 10}
        resuming = bool(self._graph.get_state(config).values)
        self._graph.invoke(None if resuming else {"paid": 0, "payments": payments}, config, durability="sync")


def _checkpointer(store: str) -> PostgresSaver | SqliteSaver:
    if is_postgres(store):  # The options of its own `from_conn_string`.
        saver = PostgresSaver(psycopg.connect(store, autocommit=True, prepare_threshold=0, row_factory=dict_row))
    else:
        saver = SqliteSaver(sqlite3.connect(store, check_same_thread=False, timeout=30))
    saver.setup()
    return saver
