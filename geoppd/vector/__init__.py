"""GIS layers: the columns of a result, and writing and reading it in each format."""
