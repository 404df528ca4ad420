"""Splits, metrics, baselines, intervals, result tables and plots."""
