"""Measurements of poolkeeper beside other ways to do the same work."""
