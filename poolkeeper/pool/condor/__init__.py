"""HTCondor itself: what its daemons say, the commands that they take, and its config language."""
