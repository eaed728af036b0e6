"""Keeps an account, its journal and the ledger in step."""
