"""The console's model: the queries behind its pages, and the decisions that take several steps."""
