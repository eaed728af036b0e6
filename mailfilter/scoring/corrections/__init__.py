"""Corrections, as they change a score."""
