"""The worker, which takes the runs of an agent as they fall due and calls their tasks."""
