"""The library's version, which saved files and reports record."""

__version__ = "0.1.0"
