"""The vocabulary that workflows are written in."""
