"""The repetition guard tells whether a point has been made already."""
