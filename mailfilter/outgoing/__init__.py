"""Limits on the mail that the site sends, and its DKIM signatures."""
