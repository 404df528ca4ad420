"""`table`: networks, a linear mixed model and trees, blended out of fold. In neither paper."""
