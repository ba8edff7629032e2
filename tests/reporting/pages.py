"""Small surveys to report on, and a page read back as a person would read it."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path

import geopandas
import numpy as np
import pandas
import rasterio
import shapely
from PIL import Image

import geoppd

SIZE = ("30cm", "80cm")
AWKWARD_NAMES = ["<script>alert(1)</script>", r"$\frac{$ & 5$", '"><img src=x>', "北の岬"]


def colony(path, count=150, seed=0, **options):
    geoppd.simulate(path, **{"width": 256, "height": 192, "count": count, "seed": seed} | options)
    return Path(path)


def strips(image, names, path):
    """Zones side by side across an image."""
    with rasterio.open(image) as dataset:
        (left, bottom, right, top), crs = dataset.bounds, dataset.crs
    edges = np.linspace(left, right, len(names) + 1)
    shapes = shapely.box(edges[:-1], bottom, edges[1:], top)
    geopandas.GeoDataFrame({"name": names}, geometry=shapes, crs=crs).to_file(path)
    return path


def counted_quadrats(result, image, path, **options):
    """Quadrats with the simulated truth typed in."""
    geoppd.audit.sample(result, path, **options)
    quadrats, truth = geopandas.read_file(path, layer="quadrats"), pandas.read_csv(image.with_suffix(".csv"))
    with rasterio.open(image) as dataset:
        x, y = rasterio.transform.xy(dataset.transform, truth["y"], truth["x"], offset="ul")
    quadrats["count"] = [shapely.contains_xy(shape, x, y).sum() for shape in quadrats.geometry]
    quadrats.to_file(path, layer="quadrats")
    return path


class Page(HTMLParser):
    """`text` is what shows, `rows` the cells of every table, and `pictures` the (alt, bytes) of each."""

    def __init__(self, path):
        super().__init__()
        self.source = Path(path).read_text(encoding="utf-8")
        self.tags, self.rows, self.pictures, self._words, self._in_cell = set(), [], [], [], False
        self.feed(self.source.partition("</style>")[2])
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True
        elif tag == "img":
            self.pictures.append((dict(attrs)["alt"], base64.b64decode(dict(attrs)["src"].partition(",")[2])))

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")
        self._words.append(" " * (tag in ("td", "th", "dt", "dd", "p")))

    def handle_data(self, data):
        self._words.append(data)
        if self._in_cell:
            self.rows[-1][-1] += data

    def row(self, *cells):
        """The one row that has all these cells."""
        (row,) = (row for row in self.rows if set(cells) <= set(row))
        return row

    def showing(self, words):
        return [content for alt, content in self.pictures if words in alt]


def yellow_share(picture):
    red, green, blue = np.asarray(Image.open(io.BytesIO(picture)), int).transpose(2, 0, 1)
    return ((red > 190) & (green > 160) & (blue < 110)).mean()
