"""How the unprivileged web UI asks things of the controller. operations.py has all of them."""
