"""Effects: actions on the outside world that happen once. docs/architecture.md follows one through these files."""
