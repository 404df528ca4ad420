"""Checks this installation on the devices present, in a few minutes and with no downloads."""
