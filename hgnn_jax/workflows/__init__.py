"""What a command or an experiment does: the output folder, resuming, scheduling fits, and the report."""
