"""The sections that the reports are made of."""
