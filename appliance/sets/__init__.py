"""What rule sets and lists share: numbered versions, sources, feeds and their schedules."""
