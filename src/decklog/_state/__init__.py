"""State: values with a version, and a time after which they are stale."""
