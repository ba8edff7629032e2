"""Fitting the detector to labels, and measuring it against them."""
