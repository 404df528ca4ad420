"""The adaptation methods: RADA and its baselines, ours, and `auto`."""
