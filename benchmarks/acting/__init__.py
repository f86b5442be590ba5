"""The same load and the same faults against decklog, DBOS and LangGraph. Run: python -m benchmarks.acting"""
