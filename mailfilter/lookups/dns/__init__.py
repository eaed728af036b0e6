"""Asks DNS and its lists."""
