"""geoppd in QGIS's Processing toolbox. It runs the installed command, and imports nothing of the library."""

from .provider import Plugin


def classFactory(_interface: object) -> Plugin:
    return Plugin()
