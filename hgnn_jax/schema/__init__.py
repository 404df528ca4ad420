"""What each column and cell of a table means. Decided once, saved, and applied to later tables by name."""
