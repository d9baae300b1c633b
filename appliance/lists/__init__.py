"""Lists of addresses, domains and the like: how they are read, and how they are stored."""
