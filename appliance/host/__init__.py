"""This host: its facts, its packages, the programs that Tandem runs on it, and their users."""
