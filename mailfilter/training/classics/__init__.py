"""Fits the classic classifiers, on a table or on mail."""
