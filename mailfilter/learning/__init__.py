"""Reading mailboxes, keeping the ledger, and training. Internal."""
