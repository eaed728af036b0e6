"""Arrays in, probabilities out."""
