"""The web UI and its REST API. It asks the controller for all that needs any privilege."""
