"""Amplitudes that are calculated from an atomic model."""
