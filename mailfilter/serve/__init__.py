"""The network front ends and the scaffold that runs them. Internal."""
