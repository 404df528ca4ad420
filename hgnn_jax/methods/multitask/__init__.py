"""The multi-task methods: the papers' networks, ours, and `auto`."""
