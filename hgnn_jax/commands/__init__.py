"""What each command does, given its parsed arguments."""
