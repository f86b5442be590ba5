"""These modules parse other systems' files into messages and facts, without touching a store."""
