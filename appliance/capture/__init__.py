"""Finds connections in the rolling captures that tandem-capture writes."""
