"""The `hgnn-jax` command."""
