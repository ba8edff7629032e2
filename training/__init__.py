"""Simulated scenes, and the script that trains the bundled network on them."""
