"""What reads across work and memory: the brief, the files that it watches, and the audit."""
