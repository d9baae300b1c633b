"""The programs that handle packets: engines and front ends, and how each is prepared."""
