"""`tandem serve`: the controller, the alert store's writer, and what the web UI may ask."""
