"""The files that a refinement leaves for its user."""
