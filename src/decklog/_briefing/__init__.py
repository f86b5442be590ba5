"""What reads across work and memory: the brief."""
