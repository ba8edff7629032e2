"""Names of files, as they come from any system and as they may be shown."""

import re

IMAGE_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".img", ".bmp", ".webp", ".ntf")
LAYER_SUFFIXES = (".gpkg", ".shp", ".geojson", ".fgb", ".parquet", ".kml")


def base_name(path: str) -> str:
    r"""A path from any system, without its folders.

    >>> base_name(r"C:\Users\ann\cape.tif"), base_name("/home/ann/zones.gpkg:sections")
    ('cape.tif', 'zones.gpkg:sections')
    """
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def without_secrets(text: str) -> str:
    """Drop passwords and signed queries from URLs, since names go into results that people share.

    >>> without_secrets("https://ann:pw@example.org/a.tif?token=12")
    'https://example.org/a.tif'
    """
    return re.sub(r"(\w://)(?:[^/\s]*@)?([^?\s]*)(?:\?[^\s')]*)?", r"\1\2", text)
