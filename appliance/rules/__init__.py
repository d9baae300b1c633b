"""Rule sets, and the files that they come from."""
