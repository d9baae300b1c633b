"""Sends stored alerts and records on, to files and to syslog collectors."""
