"""Pretrained image and text networks, their weights, and their cached features."""
