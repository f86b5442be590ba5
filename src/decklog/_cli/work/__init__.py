"""`decklog work`, which imports a program's worker and runs it."""
