"""What an agent knows: durable memories, and the notes of a run. Functions take a transaction and never commit."""
