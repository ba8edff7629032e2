"""The energy of a set of objects: shapes, data terms and pair terms. Arrays only, in working pixels."""
