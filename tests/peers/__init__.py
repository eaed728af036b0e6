"""Starts the programs that tests talk to: ours, Postfix, Dovecot and a scripted mail server.

All listen on loopback or a Unix socket, keep their files in a folder of their own, and stop when
their `with` block ends.
"""
