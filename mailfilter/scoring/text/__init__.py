"""The text model, as it scores a message."""
