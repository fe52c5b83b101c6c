"""Fitting a model to the shoeboxes of many stills."""
