"""The handles that span every concept: `Store`, `Scope` and `Run`."""
