"""Memory: what an agent knows from one run to the next, and the notes of a run."""
