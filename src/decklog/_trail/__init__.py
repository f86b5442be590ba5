"""What follows each change of state: the trail of events, and alerts with their delivery."""
