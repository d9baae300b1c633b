"""The workers' alert logs, and the store that the web UI searches."""
