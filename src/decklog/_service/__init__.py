"""What the server, the hook and the integrations share. None of it may need the `server` extra."""
