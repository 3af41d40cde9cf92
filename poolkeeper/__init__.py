"""Maintenance workflows for HTCondor pools."""
