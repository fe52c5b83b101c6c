"""Readers of text tables, of the files of DIALS and CrystFEL, and of our own HDF5."""
