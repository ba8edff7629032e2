"""The images that a review is of: one, those of a folder, or those that a result or a batch was made from."""

import warnings
from pathlib import Path

from geoppd.base.errors import GeoppdWarning, InputError, SettingError
from geoppd.base.file_names import IMAGE_SUFFIXES, base_name
from geoppd.base.presence import is_file, is_folder
from geoppd.raster.mosaic import open_files
from geoppd.results.source_image import open_source_image
from geoppd.review.sources import Found
from geoppd.survey.archive import walk
from geoppd.survey.flights import Flights
from geoppd.survey.tables import read_summary
from geoppd.vector.formats import FORMATS
from geoppd.vector.layers import split_layer_name
from geoppd.vector.record import DetectionRecord
from geoppd.vector.result import read_record

MOST_IMAGES = 5000


def find_images(source: str, image: str | None = None) -> list[Found]:
    """`image` is that of a result, if it has moved."""
    path = Path(source)
    if split_layer_name(source)[0].suffix.lower() in FORMATS and (found := _of_result(source, image)):
        return [found]
    if image is not None:
        raise SettingError(f"--image belongs to one result, and {source} is not one. Leave it out.")
    if not is_folder(path) or path.suffix.lower() == ".zarr" or is_file(path / "hdr.adf"):
        return [Found(base_name(source), source)]
    images = _of_batch(path) if is_file(path / ".geoppd" / "state.jsonl") else _of_folder(path)
    if len(images) > MOST_IMAGES:
        raise InputError(
            f"{source} holds {len(images):,} images, and a review takes {MOST_IMAGES:,}. Teach on a part of them, "
            "and give the model to geoppd batch."
        )
    return images


def _of_result(result: str, image: str | None, name: str | None = None) -> Found | None:
    """None for a GeoPackage that may be an image."""
    path = split_layer_name(result)[0]
    if not is_file(path):
        raise InputError(f"{path} does not exist. Check the spelling and the folder.")
    if not isinstance(record := read_record(result), DetectionRecord):
        if record is None and path.suffix.lower() == ".gpkg" and _is_image(result):
            return None
        raise InputError(
            f"{result} has no record of a detection. Give a layer that geoppd detect wrote, edited in place if "
            "need be, or give the image."
        )
    if (raster := open_source_image(record, image, path.parent)) is None:
        raise InputError(
            f"The image of {result}, {base_name(record.image.name)}, is neither where it was nor beside the "
            "result. Give it with --image."
        )
    with raster:
        where = image or str(raster.path)
        return Found(
            name or base_name(record.image.name), where, result, record.resolution, record.survey.given
        )


def _is_image(path: str) -> bool:
    try:
        open_files(path).close()
    except InputError:
        return False
    return True


def _of_batch(root: Path) -> list[Found]:
    summary, images, lost = read_summary(root), [], []
    for row in summary[summary["status"] == "ok"].itertuples():
        try:
            found = _of_result(str(root / str(row.output)), None, str(row.image))
        except InputError:
            found = None
        if found is None:
            lost.append(str(row.image))
        else:
            survey = (found.survey or {}) | {
                key: text for key in ("site", "date") if (text := getattr(row, key))
            }
            images.append(found._replace(survey=survey, frame=None if row.in_total else []))
    if not images:
        raise InputError(
            f"None of the images of the batch in {root} is where it was. Review the archive instead."
        )
    if lost:
        message = f"{len(lost):,} of the batch's images or layers were not found, such as {lost[0]}, and are left out."
        warnings.warn(message, GeoppdWarning, stacklevel=2)
    return images


def _of_folder(folder: Path) -> list[Found]:
    """As a batch sees it: the tiles or band files of one flight are one image."""
    entries, _ = Flights(folder).join(walk(folder)[0])
    if not entries:
        raise InputError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    return [
        Found(
            entry.image,
            entry.source,
            survey={key: text for key in ("site", "date") if (text := getattr(entry, key))},
            frame=entry.frame,
            members=entry.members,
        )
        for entry in entries
    ]
