"""The text model's features."""
