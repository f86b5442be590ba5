"""Workers under faults, acting on a service that keeps its own ledger. docs/chaos.md describes the method."""
