"""What a run can wait for, and how it is woken."""
