"""Bytes to what a reader sees, and from there to features."""
