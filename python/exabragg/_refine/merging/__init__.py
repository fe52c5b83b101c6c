"""Amplitudes from the pixels of all shots."""
