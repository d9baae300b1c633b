"""The audit log: what a request leaves in it, and how an entry is put into words."""
