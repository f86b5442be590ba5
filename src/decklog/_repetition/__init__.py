"""The repetition guard, which tells whether a point has been made already."""
