"""Names of files, as they come from any system and as they may be shown."""

import re
from pathlib import Path

IMAGE_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".img", ".bmp", ".webp", ".ntf")
LAYER_SUFFIXES = (".gpkg", ".shp", ".geojson", ".fgb", ".parquet", ".kml")
PATH_SEPARATOR = "|"
"""Stands between the files of one mosaic in a single string. No name on Windows can hold it."""
_SYSTEM_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


def base_name(path: str) -> str:
    r"""A path from any system, without its folders.

    >>> base_name(r"C:\Users\ann\cape.tif"), base_name("/home/ann/zones.gpkg:sections")
    ('cape.tif', 'zones.gpkg:sections')
    """
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def listed_paths(path: str) -> list[str]:
    """The files that an image's path names: itself, or a first file and others relative to its folder."""
    first, *others = path.split(PATH_SEPARATOR)
    return [first, *(str(Path(first).parent / name) for name in others)]


def is_hidden(name: str) -> bool:
    """Whether a file or folder is the system's or a program's own."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def without_secrets(text: str) -> str:
    """Drop passwords and signed queries from URLs, since names go into results that people share.

    >>> without_secrets("https://ann:pw@example.org/a.tif?token=12")
    'https://example.org/a.tif'
    """
    return re.sub(r"(\w://)(?:[^/\s]*@)?([^?\s]*)(?:\?[^\s')]*)?", r"\1\2", text)
