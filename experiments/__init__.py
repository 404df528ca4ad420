"""One short file for each table or figure of the papers. Run one with `python -m experiments.NAME`."""
