"""A stand-in for the k3s binary, written from k3s's documented behaviour and sharing nothing with the role.

It runs no containers. It does check its options and tokens, join over TLS, need a quorum and notify systemd. SQLite is
always real. etcd and the API server are imitated in a shared file, unless the test asks for those in `real/`.
"""
