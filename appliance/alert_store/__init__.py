"""Keeps alerts in SQLite for the web UI. Nothing here is privileged, and no packet waits for it."""
