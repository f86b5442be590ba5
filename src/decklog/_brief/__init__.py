"""The brief: what an agent is told before a task, and what is known to be wrong with that picture."""
