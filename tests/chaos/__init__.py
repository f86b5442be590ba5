"""Workers under faults, acting on a service that keeps its own ledger. See docs/explanation/chaos.md."""
