"""GIS layers: writing and reading them in each format."""
