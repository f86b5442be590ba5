"""The audit: what has gone wrong or been left lying, for an operator."""
