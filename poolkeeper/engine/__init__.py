"""Runs, and how they advance. It knows no particular workflow or step."""
