"""How decklog calls a user's code: flows and their two drivers, the heartbeat, and who is known to be alive."""
