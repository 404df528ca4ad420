"""`fit`, `predict`, `save` and `load` around the core."""
