"""Ways to choose the set of candidates with the least energy. A solver sees an energy, not how it was made."""
