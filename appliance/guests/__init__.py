"""The host's side of a guest: its QEMU, and the relay that speaks with its agent."""
