"""The same load and the same faults against decklog, DBOS and LangGraph. Run: python -m benchmarks.acting

One small agent, written once for each engine, makes payments that cost nothing. DBOS has a workflow with a step for
each payment, and LangGraph a node with `durability="sync"`. A ratio is the median of the rounds' own ratios, which can
differ from it by half or more.
"""
