"""Nodes with a real etcd member and a real API server, for the tests of recovery."""
