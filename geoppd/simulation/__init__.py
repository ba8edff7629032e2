"""Simulated colonies with their truth, for trying the tool, testing it and timing it."""

from geoppd.simulation.files import simulate
from geoppd.simulation.scene import Scene

__all__ = ["Scene", "simulate"]
