"""Image backbones in linen, their pretrained weights, and feature extraction."""
