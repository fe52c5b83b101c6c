"""The parameters of a refinement, and the steps that find their values."""
