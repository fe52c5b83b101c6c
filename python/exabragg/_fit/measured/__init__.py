"""Measured shoeboxes, from DIALS's files and NXmx images."""
