"""Numbers, dates and durations, from the ways in which they are written."""
