"""`decklog exec` runs another program as an effect."""
