"""The output folder, and the resumable fits that fill it."""
