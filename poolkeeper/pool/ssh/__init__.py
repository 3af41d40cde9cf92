"""What HTCondor cannot do, done on a host over ssh."""
