"""Logs in with OAuth2."""
