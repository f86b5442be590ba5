"""`python -m decklog` is the `decklog` command."""

from decklog._cli import main

if __name__ == "__main__":
    main()
