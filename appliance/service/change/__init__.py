"""The one way in which a chain starts, changes and stops."""
