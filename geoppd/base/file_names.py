"""Names of files, as they come from any system and as they may be shown."""

import re
from pathlib import Path
from urllib.parse import unquote

IMAGE_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".img", ".bmp", ".webp", ".ntf")
LAYER_SUFFIXES = (".gpkg", ".shp", ".geojson", ".fgb", ".parquet", ".kml")
PATH_SEPARATOR = "|"
"""Stands between the files of one mosaic in a single string. No name on Windows can hold it."""
_SYSTEM_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")
_REST = r"\S*?(?=[.,:;'\")\]]*(?:\s|$))"
_WRAPPED_URL = re.compile(rf"/vsicurl\?(?:\S*?&)?url=([^&\s'\"]*){_REST}")
# pathlib leaves one slash, or a backslash. A password may hold a slash, but a port is not one.
_USER = re.compile(
    r"(\w://|\b(?:https?|ftp):[/\\](?!/))(?:[^\s/:?]*:(?!\d+/)[^\s@]*@)?(?:[^\s/?]*@)?", re.IGNORECASE
)
# GDAL also names a file without its site.
_QUERY = re.compile(rf"((?:\w://|\b(?:https?|ftp):[/\\])[^?#\s]*|\w(?=\?[^\s=]+=))[?#]{_REST}", re.IGNORECASE)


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
    """Any text without the passwords and signed queries of its URLs, since people share messages and results.

    >>> without_secrets("https://ann:pw@example.org/a.tif?token=12")
    'https://example.org/a.tif'
    >>> without_secrets("a.tif?sig=a(b)c, band 1: failed")
    'a.tif, band 1: failed'
    """
    text = _WRAPPED_URL.sub(lambda found: f"/vsicurl/{unquote(found[1])}", text)
    return _QUERY.sub(r"\1", _USER.sub(r"\1", text))
