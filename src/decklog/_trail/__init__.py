"""The trail of events and the alerts that follow each change of state."""
