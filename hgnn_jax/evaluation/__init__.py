"""Holdouts, metrics, baselines, and intervals of differences."""
