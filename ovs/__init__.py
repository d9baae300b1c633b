"""A private Open vSwitch-DPDK: its daemons, its ports and its steering rules."""
