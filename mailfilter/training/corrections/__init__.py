"""Turns corrections into overlays."""
