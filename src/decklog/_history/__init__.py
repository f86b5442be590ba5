"""History keeps conversations word for word."""
