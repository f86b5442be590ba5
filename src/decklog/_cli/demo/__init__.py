"""`decklog demo`: a bank, an agent that calls it, and the story that they play out."""
