"""The files of labelling programs give the same points, classes and sizes, alone and in their folders."""

import json

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from labels.scenes import POINTS, assert_points, mosaic, on_map, photo
from PIL import Image, ImageOps

from geoppd import InputError
from geoppd.labels import read_labels

NAMES = ["no", "old male", "no", "no"]
NUMBERS = [0, 1, 0, 0]
SIDES = np.array([200, 100])
BOX = np.array([8, 4])
LABELS = list(zip(NAMES, NUMBERS, POINTS - BOX / 2, POINTS + BOX / 2, strict=True))


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def voc(folder, size=SIDES):
    box = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
    box += "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    boxes = "".join(box.format(name, *low, *high) for name, _, low, high in LABELS)
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return save(folder / "site.xml", f"<annotation><filename>site</filename>{sides}{boxes}</annotation>")


def yolo(folder, tail=()):
    save(folder / "classes.txt", "no\nold male\n\n")
    rows = [(number, *xy / SIDES, *BOX / SIDES, *tail) for number, xy in zip(NUMBERS, POINTS, strict=True)]
    return save(folder / "site.txt", lines(rows, " "))


def yolo_with_scores(folder):
    return yolo(folder, [0.9])


def yolo_with_keypoints(folder):
    return yolo(folder, [0.1, 0.1, 2, 0, 0, 0])


def yolo_outlines(folder):
    save(folder / "data.yaml", "nc: 2\nnames:\n  0: no\n  1: old male\n")
    corners = [
        (shapely.get_coordinates(shapely.box(*low, *high))[:4] / SIDES).ravel() for *_, low, high in LABELS
    ]
    return save(
        folder / "site.txt", lines(((n, *each) for n, each in zip(NUMBERS, corners, strict=True)), " ")
    )


def coco(folder):
    rows = [{"image_id": 7, "category_id": number, "bbox": [*low, 8, 4]} for _, number, low, _ in LABELS]
    rows[0] |= {"bbox": [], "segmentation": [[*LABELS[0][2], *LABELS[0][3]]]}
    images = [{"id": "7", "file_name": "flight/site.png", "width": 200, "height": 100}]
    kinds = [{"id": 0, "name": "no"}, {"id": 1, "name": "old male"}]
    return save(folder / "instances.json", {"images": images, "annotations": rows, "categories": kinds})


def labelme(folder):
    shapes = [
        {"label": name, "points": [[*high], [*low]], "shape_type": "rectangle"}
        for name, _, low, high in LABELS
    ]
    shapes[0] |= {
        "shape_type": "polygon",
        "points": shapely.box(*LABELS[0][2], *LABELS[0][3]).exterior.coords[:4],
    }
    return save(
        folder / "site.json",
        {"shapes": shapes, "imagePath": "..\\site.png", "imageWidth": 200, "imageHeight": 100},
    )


def studio_regions():
    """The last box is drawn upright and then turned a quarter about its first corner."""
    seen = {"original_width": 200, "original_height": 100}
    regions = [
        {"x": low[0] / 2, "y": low[1], "width": 4, "height": 4, "rectanglelabels": [name]} | seen
        for name, _, low, _ in LABELS
    ]
    regions[3] |= {"x": LABELS[3][3][0] / 2, "width": 2, "height": 8, "rotation": 90}
    return regions


UPLOAD = "/data/upload/2/8f2c01aa-site.png"


def label_studio(folder):
    results = [
        {"original_width": 200, "original_height": 100, "value": region} for region in studio_regions()
    ]
    annotations = [{"result": results[:1]}, {"result": results}, {"result": [], "was_cancelled": True}]
    tasks = [
        {"data": {"image": UPLOAD}, "annotations": annotations},
        {"data": {"image": "b.png"}, "annotations": []},
    ]
    return save(folder / "project.json", tasks)


def label_studio_min(folder):
    """Where shapes and labels are separate controls, each region comes twice."""
    bare = [
        {key: value for key, value in each.items() if key != "rectanglelabels"} for each in studio_regions()
    ]
    task = {"image": "/data/local-files/?d=flight%201/site.png", "box": bare, "kind": studio_regions()}
    return save(folder / "project.json", [task | {"annotator": 1, "annotation_id": 3}])


def label_studio_csv(folder):
    cell = json.dumps(studio_regions()).replace("}, {", "}," + " " * 50_000 + "{")
    pd.DataFrame({"annotation_id": [3], "image": UPLOAD, "label": cell}).to_csv(
        folder / "project.csv", index=False
    )
    return folder / "project.csv"


def wkt(folder):
    rows = [(f'"{shapely.box(*low, *high).wkt}"', name) for name, _, low, high in LABELS]
    return save(folder / "site.csv", lines([("WKT", "species"), *rows]))


def corner_and_size(folder):
    rows = [(name, *low, *BOX, "site.png") for name, _, low, _ in LABELS]
    return save(
        folder / "all.csv", "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\n" + lines(rows)
    )


def workbook(folder):
    rows = [("Seals", "", "", "", ""), ("Class", "X (px)", "Y (px)", "W", "H")]
    rows += [(name, *map(str, (*xy, *BOX))) for name, xy in zip(NAMES, POINTS, strict=True)]
    pyogrio.write_dataframe(pd.DataFrame({"notes": ["wind"]}), folder / "site.xlsx", layer="Notes")
    pyogrio.write_dataframe(
        pd.DataFrame(rows, columns=list("abcde")), folder / "site.xlsx", layer="Seals", append=True
    )
    return folder / "site.xlsx"


BOXES = [
    *(voc, yolo, yolo_with_scores, yolo_with_keypoints, yolo_outlines, coco, labelme),
    *(label_studio, label_studio_min, label_studio_csv, wkt, corner_and_size, workbook),
]


@pytest.mark.parametrize("make", BOXES)
def test_boxes_with_classes(tmp_path, make):
    image, path = photo(tmp_path / "site.png"), make(tmp_path)
    for labelled in (path, tmp_path, image):
        found = assert_points(labelled)
        assert found.classes[np.argsort(found.points[:, 1])].tolist() == NAMES
        assert found.extents == pytest.approx(np.tile(BOX, (4, 1)))
    assert_points(path.rename(path.with_suffix(".dat" if make is not workbook else ".XLSX")), image=image)


@pytest.mark.parametrize("make", [voc, coco, labelme, label_studio, workbook])
def test_cut_short(tmp_path, make):
    path = make(tmp_path)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(InputError, match=r"not a whole file|as a workbook"):
        read_labels(path, image=photo(tmp_path / "site.png"))


@pytest.mark.parametrize(
    ("make", "labels", "images"),
    [
        (yolo, "labels", "images"),
        (yolo, "labels/train", "images/train"),
        (yolo, "valid/labels", "valid/images"),
        (voc, "Annotations", "JPEGImages"),
        (coco, "annotations", "images"),
    ],
)
def test_labels_and_images_in_folders_of_their_own(tmp_path, make, labels, images):
    (tmp_path / images).mkdir(parents=True)
    image, path = photo(tmp_path / images / "site.png"), make(tmp_path / labels)
    if make is yolo:
        (path.parent / "classes.txt").unlink()
        assert_points(save(tmp_path / "seals.yaml", "names: [no, 'old male']"))
    for labelled in (tmp_path, path, path.parent, path.parent.parent, image, image.parent):
        assert assert_points(labelled).classes.tolist() == NAMES
    assert_points(tmp_path, image=image)


def test_an_empty_text_file_is_an_empty_image_and_notes_are_no_labels(tmp_path):
    photo(tmp_path / "site.png"), photo(tmp_path / "sea.png"), yolo(tmp_path), save(tmp_path / "sea.txt", "")
    save(tmp_path / "readme.txt", "Flight 2 12 05 2024\n"), save(tmp_path / "site.json", {"camera": "P1"})
    assert [(len(image.points), image.is_vouched) for image in read_labels(tmp_path)] == [
        (0, True),
        (4, False),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0 20.5 30.5 8 4", "line 1: .* fractions"), ("0 .5 .5 .1 .1\n2 .5 .5 .1 .1", "line 2: the class is 2")],
)
def test_bad_yolo(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(save(yolo(tmp_path), text), image=photo(tmp_path / "site.png"))


def test_a_crowd_is_not_one_object(tmp_path):
    document = json.loads(coco(tmp_path).read_text())
    document["annotations"][1]["iscrowd"] = 1
    with pytest.raises(InputError, match="annotation 2 is a crowd"):
        read_labels(save(tmp_path / "a.json", document), image=photo(tmp_path / "site.png"))


def test_labels_that_state_the_size_of_their_image_are_scaled_to_a_copy(tmp_path):
    found = assert_points(voc(tmp_path), POINTS * 3, image=photo(tmp_path / "a.png", 600, 300))
    assert found.extents.tolist() == [[24, 12]] * 4
    with pytest.raises(InputError, match=r"made on an image of 200 x 100 px, and .* is 200 x 200 px"):
        read_labels(voc(tmp_path), image=photo(tmp_path / "a.png", 200, 200))
    assert_points(voc(tmp_path, (0, 0)), image=tmp_path / "a.png")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_programs_that_turn_a_photo_as_its_tag_asks(tmp_path, orientation):
    stored = np.arange(20_000, dtype=np.int32).reshape((200, 100) if orientation > 4 else (100, 200))
    tagged = Image.fromarray(stored)
    tagged.getexif()[0x0112] = orientation
    shown = np.array(ImageOps.exif_transpose(tagged))
    Image.new("L", tagged.size, 90).save(tmp_path / "site.jpg", exif=tagged.getexif())
    for make in (labelme, label_studio, yolo, *[voc] * (orientation > 4)):
        (found,) = read_labels(make(tmp_path))
        assert sorted(stored[*found.points.astype(int).T[::-1]]) == sorted(shown[*POINTS.astype(int).T[::-1]])
        assert found.extents[0] == pytest.approx(BOX[::-1] if orientation > 4 else BOX)


@pytest.mark.parametrize(
    "header", ["survey id,image,class", "id de encuesta,imagen,clase", "调查编号,图像,类别"]
)
def test_dotdotgoose_exports_in_any_language(tmp_path, header):
    photo(tmp_path / "site.png"), photo(tmp_path / "other.png")
    rows = [("s1", "site.png", name, *xy) for name, xy in zip(NAMES, POINTS, strict=True)]
    points = save(
        tmp_path / "points.csv", f"{header},x,y\n" + lines([*rows, ("s1", "other.png", "no", 5, 5)])
    )
    assert assert_points(points, image=tmp_path / "site.png").classes.tolist() == NAMES
    for place in (",", "15.1,54.2"):
        rows = f"s1,site.png,3,1,{place}\ns1,other.png,1,0,{place}\n"
        counts = save(tmp_path / "counts.csv", f"{header.rpartition(',')[0]},no,old male,x,y\n{rows}")
        with pytest.raises(InputError, match=r"counts for each image.*export Points"):
            read_labels(counts)
    assert sorted(len(image.points) for image in read_labels(tmp_path)) == [1, 4]


def test_cell_counter_measure_table(tmp_path):
    header = "Type\tSlice\tX\tY\tValue\tC-pos\tZ-pos\tT-pos\tX(µm)\tY(µm)\tZ(µm)\n"
    rows = [
        (n + 1, 1, *xy.astype(int), 90, 1, 1, 1, *xy / 4, 0) for n, xy in zip(NUMBERS, POINTS, strict=True)
    ]
    for unit in ("µm", "pixel"):
        path = save(tmp_path / "Results.txt", header.replace("µm", unit) + lines(rows, "\t"))
        assert assert_points(path, image=photo(tmp_path / "a.png")).classes.tolist() == ["1", "2", "1", "1"]


@pytest.mark.parametrize(("dpi", "pixels_a_unit"), [(300, 300), (300, 1), (72, 1), (1.25, 1.25)])
def test_imagej_results_in_calibrated_units(tmp_path, dpi, pixels_a_unit):
    Image.new("L", (200, 100), 90).save(tmp_path / "site.tif", dpi=(dpi, dpi))
    rows = [(n + 1, f"site.tif:00{n}", 0, 90, *xy / pixels_a_unit, NUMBERS[n]) for n, xy in enumerate(POINTS)]
    found = assert_points(save(tmp_path / "Results.csv", " ,Label,Area,Mean,X,Y,Counter\n" + lines(rows)))
    assert found.classes.tolist() == ["0", "1", "0", "0"]


def test_waypoints_and_wkt_on_a_map(tmp_path):
    image, degrees = mosaic(tmp_path / "a.tif"), on_map(POINTS).to_crs(4326).geometry
    point = '<wpt lat="{0.y}" lon="{0.x}"><name>N{0.x}</name><type>{1}</type></wpt>'
    track = '<trk><trkseg><trkpt lat="1" lon="2"/></trkseg></trk>'
    body = "".join(map(point.format, degrees, NAMES, strict=True))
    save(tmp_path / "a.gpx", f'<gpx xmlns="http://www.topografix.com/GPX/1/1">{body}{track}</gpx>')
    assert assert_points(tmp_path).classes.tolist() == NAMES
    mercator = [f"SRID=3857;{shape.wkt}" for shape in degrees.to_crs(3857)]
    for cells in (
        degrees.to_wkt(rounding_precision=-1),
        on_map([shapely.multipoints(POINTS)]).geometry.to_wkt(),
        mercator,
    ):
        pd.DataFrame({"geometry": cells}).to_csv(tmp_path / "shapes.csv", index=False)
        assert_points(tmp_path / "shapes.csv", image=image)
