"""Splits, comparisons over seeds, result tables, plots and the report."""
