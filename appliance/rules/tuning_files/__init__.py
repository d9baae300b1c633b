"""The tuning files of suricata-update and PulledPork, and threshold.conf."""
