"""Refinement of measured stills, from DIALS's files to merged amplitudes."""
