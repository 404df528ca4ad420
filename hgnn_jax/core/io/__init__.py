"""Atomic writes, output folders, saved records and progress bars."""
