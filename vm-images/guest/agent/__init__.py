"""Runs one function in a guest for the host's relay, appliance/guests/relay.py.

It has only Python's standard library. docs/reference/guests.md gives the protocol.
"""
