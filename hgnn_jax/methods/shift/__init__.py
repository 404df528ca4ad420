"""What the unlabelled rows say about a shift, and the methods of ours that act on it. In neither paper."""
