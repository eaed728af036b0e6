"""Spambase and the shipped weights. README.md says where each came from."""
