"""What attached files are, and what they hold."""
