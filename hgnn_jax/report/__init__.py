"""The report: its verdict, its sections, its plots and the page."""
