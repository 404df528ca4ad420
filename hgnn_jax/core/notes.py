"""Notes to the user on what was inferred or skipped. The command prints them after `note:`."""

import logging

log = logging.getLogger("hgnn_jax")
