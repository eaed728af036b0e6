"""Fits the text model and sets its threshold."""
