"""History: conversations, kept word for word."""
