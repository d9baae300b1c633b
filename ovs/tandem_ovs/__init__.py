"""A private Open vSwitch-DPDK: its daemons, its ports and its steering rules.

The name `ovs` belongs to Open vSwitch's own Python package.
"""
