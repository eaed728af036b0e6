"""The classic classifiers, as they score a message."""
