"""The files and folders that a scope tracks, as the agent last saw them."""
