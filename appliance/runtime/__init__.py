"""Runs a plan on this host."""
