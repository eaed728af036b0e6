"""Speaks IMAP to one account."""
