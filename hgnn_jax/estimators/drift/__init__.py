"""Whether new rows are like those of training: a test for each column, from saved summaries."""
