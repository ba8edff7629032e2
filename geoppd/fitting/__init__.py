"""Fitting the detector to labels."""
