"""A reader for each file format. One for a table returns its cells, names and declared types, and no more."""
