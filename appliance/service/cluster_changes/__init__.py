"""Takes changes of chains, rule sets and lists to every member: docs/reference/cluster-changes.md.

etcd holds what all have agreed on. The member on which a change is made takes etcd's lock for that
name, gives the change to each member in turn, and writes it to etcd last. Whenever nobody holds the
lock, each member makes itself fit etcd. That is how it catches up, and also how a change is undone
whose command has died.
"""
