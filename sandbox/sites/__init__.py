"""The site matrix: disruptive workflows on real pools, in the shapes that sites give theirs."""
