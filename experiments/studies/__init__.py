"""The comparisons that the experiments share."""
