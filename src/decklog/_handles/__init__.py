"""The objects that users hold. They open transactions, and are the only callers of user code."""
