"""What Tandem does for its users. The CLI and the daemon are two faces of it."""
