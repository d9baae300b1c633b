"""Several hosts that run the same chains."""
