"""The daemon of a cluster's member. It runs etcd and the duties. No packet waits for it."""
