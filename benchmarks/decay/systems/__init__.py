"""An adapter for each system. Only the one that is played is imported."""
