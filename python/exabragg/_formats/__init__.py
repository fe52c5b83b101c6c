"""Readers of text tables and of other programs' files, which give plain data."""
