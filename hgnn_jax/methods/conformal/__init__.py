"""Prediction intervals and sets, calibrated on held-out rows."""
