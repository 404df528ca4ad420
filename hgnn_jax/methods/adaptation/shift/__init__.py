"""Measuring a shift from unlabelled rows, for our own adaptation methods. In neither paper."""
