"""The stages of a refinement: its start, what all shots share, and then every lattice."""
