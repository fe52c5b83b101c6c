"""Shots, whitelists, the simulator, series of shots, and pictures of their images."""
