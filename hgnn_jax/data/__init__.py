"""Files, folders and benchmarks, read into one `Dataset`."""
