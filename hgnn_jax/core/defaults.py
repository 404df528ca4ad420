"""Defaults that the estimators' settings and the layers below them share. Importing this loads no JAX."""

HIDDEN = 600  # the shared layer's width, from HGNN's paper
EMBEDDING_SIZE = 8  # of task and class embeddings, from HGNN's paper

BOTTLENECK = 256  # the adapted features' width: the field's usual
RELATIONSHIP_WEIGHT = 0.01  # λ_R, from a second-hand summary of RADA's set-up
SHRINKAGE = 1e-3  # of WᵀW; ours. A much smaller one makes the gradient as large as the weights

IMAGE_SIZE = 224  # the crop that the backbones were pretrained on
CHECKPOINT_SECONDS = 30.0  # the most work that a kill loses
