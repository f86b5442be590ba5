"""What the person on call sees across scopes, and the decisions that take more than one operation."""
