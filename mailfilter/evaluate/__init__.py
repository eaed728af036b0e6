"""The studies behind `evaluate`, with their tables and their page."""
