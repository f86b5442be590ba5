"""Leases, the claims that are built on them, and the `with` blocks that hold them."""
