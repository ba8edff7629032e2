# These run in QGIS's own Python.
collect_ignore = ["inside"]
