"""Held mail: its store, its release, the digest, and the links to users' own pages."""
