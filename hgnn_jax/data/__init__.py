"""Files, folders and benchmarks, read into one record of named domains."""
