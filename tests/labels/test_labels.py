"""Every form of labels gives the same points, and unlabelled ground is never taken for empty."""

import json

import geopandas as gpd
import numpy as np
import pyogrio
import pytest
import shapely
from labels.scenes import POINTS, UTM, assert_points, mosaic, on_map, photo, table
from vector.samples import record_of

from geoppd import GeoppdWarning, InputError, SettingError
from geoppd.labels import read_labels
from geoppd.vector.writer import LayerWriter

CLASSES = ["Adult", "Chick & egg", "Adult", "Adult"]


def result(path, points, image):
    with LayerWriter(path, crs=UTM, geometry_type="Point") as writer:
        writer.write(on_map(points, x_px=np.zeros(len(points))))
        writer.finish(record_of({"path": image}), on_map([shapely.box(0, 0, 190, 100)]).geometry[0])
    return path


def dotdotgoose(folder):
    by_class = {name: [] for name in CLASSES}
    for name, (x, y) in zip(CLASSES, POINTS, strict=True):
        by_class[name].append({"x": x, "y": y})
    points = {"site.png": by_class, "only opened.png": {}, "cleared.png": {"Adult": []}}
    (folder / "counts.pnt").write_text(json.dumps({"classes": list(by_class), "points": points}))
    return folder / "counts.pnt"


def cell_counter(folder):
    markers = "".join(
        f"<Marker_Type><Type>1</Type><Name>{name}</Name><Marker><MarkerX>{int(x)}</MarkerX>"
        f"<MarkerY>{int(y)}</MarkerY><MarkerZ>1</MarkerZ></Marker></Marker_Type>\r\n"
        for name, (x, y) in zip(CLASSES, POINTS, strict=True)
    )
    (folder / "CellCounter_site.xml").write_text(
        '<?xml version="1.0" encoding="UTF-8"?><CellCounter_Marker_File><Image_Properties><Image_Filename>'
        f"site.png</Image_Filename></Image_Properties><Marker_Data>{markers}</Marker_Data></CellCounter_Marker_File>"
    )
    return folder / "CellCounter_site.xml"


def deepforest(folder):
    rows = [
        f"C:\\survey\\SITE.png,{x - 4},{y - 2},{x + 4},{y + 2},{name}\n"
        for name, (x, y) in zip(CLASSES, POINTS, strict=True)
    ]
    rows[0] = rows[0].replace("C:\\survey\\SITE", "site")
    (folder / "annotations.csv").write_text("image_path,xmin,ymin,xmax,ymax,label\n" + "".join(rows))
    return folder / "annotations.csv"


def qgis_on_a_photo(folder):
    """QGIS gives a new layer the project's CRS, even over a photo that has none."""
    gpd.GeoDataFrame({"Species": CLASSES}, geometry=shapely.points(POINTS * (1, -1)), crs=4326).to_file(
        folder / "site.gpkg"
    )
    return folder / "site.gpkg"


@pytest.mark.parametrize("make", [dotdotgoose, cell_counter, deepforest, qgis_on_a_photo])
def test_label_formats(tmp_path, make):
    photo(tmp_path / "site.png")
    path = make(tmp_path)
    image = assert_points(path)
    assert image.regions[0].equals(shapely.box(0, 0, 200, 100))
    assert image.files == (path,)
    assert image.raster.read(image.raster.grid.window).values.shape == (1, 100, 200)
    assert_points(tmp_path)
    assert_points(path, POINTS[[1]], classes=["chick & EGG"])
    with pytest.raises(SettingError, match=r"class 'seal'. The classes are: Adult, Chick & egg"):
        read_labels(path, classes=["adult", "seal"])


@pytest.mark.parametrize("make", [dotdotgoose, cell_counter, deepforest, qgis_on_a_photo])
def test_image_elsewhere(tmp_path, make):
    path = make(tmp_path)
    with pytest.raises(InputError, match="--image"):
        read_labels(path)
    (tmp_path / "images").mkdir()
    assert_points(path, image=photo(tmp_path / "images" / "site.png"))
    assert_points(path, image=tmp_path / "images")


@pytest.mark.parametrize("make", [dotdotgoose, cell_counter])
@pytest.mark.parametrize("length", [0, 150])
def test_truncated_file(tmp_path, make, length):
    path = make(tmp_path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="not a whole"):
        read_labels(path, image=photo(tmp_path / "site.png"))


def test_folder_leaves_out_unlabelled_images_and_keeps_empty_ones(tmp_path):
    for name in ("a.PNG", "empty.png", "unlabelled.png"):
        photo(tmp_path / name)
    table(tmp_path / "A.CSV")
    table(tmp_path / "empty.csv", POINTS[:0])
    (tmp_path / "._a.PNG").write_text("from macOS")
    with pytest.warns(GeoppdWarning, match=r"no label file.*unlabelled\.png"):
        images = read_labels(tmp_path)
    assert [len(image.points) for image in images] == [4, 0]
    assert_points(tmp_path / "a.PNG")
    assert_points(tmp_path, image=tmp_path / "a.PNG")


def test_accents_match_however_they_are_encoded(tmp_path):
    photo(tmp_path / "I\u0302le.png")
    (tmp_path / "all.csv").write_text("image,x,y,class\n\u00cele.png,5,6,Ne\u0301\n", encoding="utf-8")
    assert_points(tmp_path, np.array([[5, 6]]), classes=["n\u00e9"])


def test_folder_without_labels(tmp_path):
    photo(tmp_path / "a.png")
    with pytest.raises(InputError, match="1 images and no labels"):
        read_labels(tmp_path)


def test_two_images_with_one_stem(tmp_path):
    photo(tmp_path / "a.png"), photo(tmp_path / "a.jpg"), table(tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"could belong to a\.jpg or to a\.png"):
        read_labels(tmp_path)


def test_a_result_in_a_labelled_folder_is_not_taken_for_labels(tmp_path):
    mosaic(tmp_path / "a.tif"), table(tmp_path / "a.csv")
    result(tmp_path / "b.gpkg", POINTS[:1], mosaic(tmp_path / "b.tif"))
    with pytest.warns(GeoppdWarning, match=r"b\.tif"):
        assert_points(tmp_path)


def test_deepforest_marks_an_empty_image_with_zeros(tmp_path):
    photo(tmp_path / "site.png"), photo(tmp_path / "sea.png")
    path = deepforest(tmp_path)
    path.write_text(path.read_text() + "sea.png,0,0,0,0,Adult\n")
    assert sorted(len(image.points) for image in read_labels(path)) == [0, 4]
    assert len(read_labels(path, image=tmp_path / "sea.png")[0].points) == 0
    with pytest.raises(InputError, match=r"none of them is other\.png"):
        read_labels(path, image=photo(tmp_path / "other.png"))


def test_images_of_one_name_in_two_folders_stay_apart(tmp_path):
    path = tmp_path / "annotations.csv"
    path.write_text("images,x,y,labels\nnorth/1.png,5,5,1\nsouth\\1.png,9,9,1\n")
    photo(tmp_path / "1.png")
    with pytest.raises(InputError, match=r"both north/1\.png and south/1\.png"):
        read_labels(path)
    for folder in ("north", "south"):
        (tmp_path / folder).mkdir()
        photo(tmp_path / folder / "1.png")
    assert [image.points.tolist() for image in read_labels(path)] == [[[5, 5]], [[9, 9]]]
    assert_points(path, np.array([[9, 9]]), image=tmp_path / "south" / "1.png")


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".kml"])
@pytest.mark.parametrize("shape", ["points", "multipoint", "boxes"])
def test_layer_in_another_crs(tmp_path, suffix, shape):
    shapes = {
        "points": POINTS,
        "multipoint": [shapely.multipoints(POINTS)],
        "boxes": list(shapely.box(*(POINTS - 3).T, *(POINTS + 3).T)),
    }[shape]
    pyogrio.write_dataframe(
        on_map(shapes).to_crs(4326), tmp_path / f"nests{suffix}", driver="KML" if suffix == ".kml" else None
    )
    assert_points(tmp_path / f"nests{suffix}", image=mosaic(tmp_path / "site.tif"))


def test_data_frame_may_cover_more_than_the_image(tmp_path):
    frame = on_map(np.vstack([POINTS, POINTS + 500, POINTS - 500]), kind=[1.0, np.nan, 2.0, 1.0] * 3)
    image = mosaic(tmp_path / "site.tif")
    assert_points(frame.to_crs(3857), image=image)
    assert_points(frame, POINTS[[0, 3]], image=image, classes=["1"], class_column="KIND")
    with pytest.raises(InputError, match="no column of classes"):
        read_labels(frame, image=image, classes=["1"])


def test_tables_of_map_coordinates(tmp_path):
    mosaic(tmp_path / "a.tif")
    assert_points(table(tmp_path / "a.csv", on_map(POINTS).get_coordinates(), "X,Y"))
    degrees = on_map(POINTS).to_crs(4326).get_coordinates()
    assert_points(table(tmp_path / "a.csv", degrees[["y", "x"]], "Latitude,Longitude"))


@pytest.mark.parametrize("sign", [1, -1])
def test_either_sign_of_y_on_a_photo(tmp_path, sign):
    image = photo(tmp_path / "a.png")
    assert_points(table(tmp_path / "a.csv", POINTS * (1, sign)))
    assert_points(gpd.GeoSeries(shapely.points(POINTS * (1, sign))), image=image)
    patch = gpd.GeoSeries([shapely.box(0, 0, 100, 100 * sign)])
    assert_points(image, POINTS[[0, 2]], patches=patch)


@pytest.mark.parametrize("suffix", [".gpkg", ".csv", ".geojson"])
def test_corrected_result_goes_by_its_geometry_and_its_footprint(tmp_path, suffix):
    path = result(tmp_path / f"nests{suffix}", POINTS, mosaic(tmp_path / "site.tif"))
    for options in ({"to_fit": False}, {"patches": "all"}):
        assert assert_points(path, **options).regions[0].area == pytest.approx(190 * 100, rel=1e-4)


def test_clicks_on_the_edge_are_kept(tmp_path):
    photo(tmp_path / "a.png")
    assert_points(
        table(tmp_path / "a.csv", np.array([[-0.5, 5], [200, 100.4]])), np.array([[0, 5], [200, 100]])
    )


def test_patches_are_merged_clipped_and_drop_other_points(tmp_path):
    mosaic(tmp_path / "a.tif"), table(tmp_path / "a.csv")
    boxes = shapely.box(
        [-50, 20, 170, 100, 900], [0, 0, 60, 0, 0], [30, 40, 190, 120, 950], [40, 40, 80, 20, 50]
    )
    on_map(list(boxes)).to_crs(4326).to_file(tmp_path / "plots.shp")
    image = assert_points(tmp_path, POINTS[[0, 3]], patches=tmp_path / "plots.shp")
    assert sorted(round(region.area) for region in image.regions) == [400, 400, 1600]
    assert image.contains(POINTS).tolist() == [True, False, False, True]


def test_patches_are_found_with_the_labels(tmp_path):
    mosaic(tmp_path / "a.tif"), table(tmp_path / "a.csv")
    left, right = on_map([shapely.box(0, 0, 100, 100)]), on_map([shapely.box(100, 0, 200, 100)])
    right.to_file(tmp_path / "a.gpkg", layer="Patches")
    on_map(POINTS).to_file(tmp_path / "a.gpkg", layer="clicks")
    assert_points(tmp_path / "a.gpkg", POINTS[[1, 3]])
    left.to_file(tmp_path / "a.patches.gpkg")
    assert_points(tmp_path, POINTS[[0, 2]])


def test_misplaced_patches(tmp_path):
    mosaic(tmp_path / "a.tif"), table(tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"None of the patches .* lies on .*a\.tif"):
        read_labels(tmp_path, patches=on_map([shapely.box(500, 0, 600, 100)]))
    with pytest.raises(InputError, match=r"None of the labels .* lies in the patches"):
        read_labels(tmp_path, patches=on_map([shapely.box(0, 0, 5, 5)]))


@pytest.mark.parametrize("corners", [[(0, 0)], [(0, 0), (39_000, 500), (20_000, 29_000)]])
@pytest.mark.parametrize("as_layer", [False, True])
def test_patches_of_a_huge_mosaic_are_not_the_whole(tmp_path, corners, as_layer):
    image = mosaic(tmp_path / "a.tif", 40_000, 30_000)
    points = np.vstack([np.random.default_rng(0).uniform(0, 600, (100, 2)) + corner for corner in corners])
    labels = on_map(points) if as_layer else table(tmp_path / "a.csv", points)
    with pytest.raises(InputError, match=r"cover about \d+% .* --patches FILE .* --patches all"):
        read_labels(labels, image=image, to_fit=False)
    assert not assert_points(labels, points, image=image).is_vouched
    assert assert_points(labels, points, image=image, patches="all").regions[0].area == 40_000 * 30_000


def test_labels_spread_over_a_huge_mosaic_are_the_whole(tmp_path):
    points = np.random.default_rng(0).uniform(0, 30_000, (60, 2))
    assert_points(on_map(points), points, image=mosaic(tmp_path / "a.tif", 40_000, 30_000), to_fit=False)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (POINTS[:, ::-1], "x and y swapped"),
        (POINTS * 3, "span x 32 to 542 .* 200 x 100 px.* at another size"),
        (POINTS * (1, -1), "y is negative"),
        (POINTS / (200, 100), "fractions of the width"),
    ],
)
def test_table_that_misses_the_image(tmp_path, points, cause):
    mosaic(tmp_path / "a.tif")
    with pytest.raises(InputError, match=cause):
        read_labels(table(tmp_path / "a.csv", points))


def test_degrees_are_not_taken_for_pixels(tmp_path):
    """Longitude 15 and latitude 54 are also a pixel of this image."""
    mosaic(tmp_path / "a.tif")
    assert_points(table(tmp_path / "a.csv", on_map(POINTS).to_crs(4326).get_coordinates()))


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (
            on_map(POINTS).set_crs(32632, allow_override=True),
            "says that its CRS is .*32N, but the numbers fit",
        ),
        (on_map(POINTS).set_crs(4326, allow_override=True), "but the numbers fit"),
        (on_map(POINTS).to_crs(4326).set_crs(None, allow_override=True), "look like degrees"),
        (on_map(POINTS).to_crs(3857).set_crs(None, allow_override=True), "has no CRS"),
        (on_map(POINTS).to_crs(4326).transform(lambda xy: xy[:, ::-1]), "swapped"),
        (gpd.GeoSeries(shapely.points(POINTS * (1, -1))), "look like pixels"),
        (on_map(POINTS + np.array([5189.5, 0])), "nearest is 500 m away"),
    ],
)
def test_layer_that_misses_the_image(tmp_path, frame, cause):
    with pytest.raises(InputError, match=f"4 of the 4 labels .* lie outside .*{cause}"):
        read_labels(frame, image=mosaic(tmp_path / "a.tif"))


def test_map_labels_on_a_copy_without_georeferencing(tmp_path):
    with pytest.raises(InputError, match="the image has no CRS"):
        read_labels(on_map(POINTS), image=photo(tmp_path / "a.png"))


@pytest.mark.parametrize("side", [600, 1500])
def test_a_layer_on_two_fifths_of_an_image_is_not_the_whole(tmp_path, side):
    image, random = mosaic(tmp_path / "a.tif", side, side), np.random.default_rng(0)
    points = random.uniform(0, (0.4 * side, side), (200, 2))
    assert not assert_points(on_map(points), points, image=image).is_vouched
    with pytest.warns(GeoppdWarning, match="cover about 39%"):
        read_labels(on_map(points), image=image, to_fit=False)
    assert assert_points(on_map(points), points, image=image, patches="all").is_vouched
    assert_points(on_map(points).assign(x_px=0, y_px=0, score=1), points, image=image, to_fit=False)
    spread = random.uniform(0, side, (200, 2))
    assert_points(on_map(spread), spread, image=image, to_fit=False)
