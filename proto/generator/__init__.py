"""Derives the daemon's registry, the clients' builders and the reference from ops.proto."""
