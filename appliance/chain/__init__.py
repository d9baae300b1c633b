"""A chain as its file describes it, and the plan that follows from that. Nothing here runs one."""
