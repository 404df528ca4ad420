"""The speed benchmark: this library beside SKADA, plain PyTorch and the matrix-product rate."""
