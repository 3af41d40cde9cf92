"""Plans, runs, lanes and holds, as plain values."""
