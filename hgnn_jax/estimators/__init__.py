"""Thin scikit-learn faces on the methods; saving, loading, migrating and export."""
