"""Checks of poolkeeper as sites install and run it. They are too slow for the suite, and need more tools."""
