"""Change what a finished result says of its survey, leaving its objects and its seal as they are."""

from msgspec import structs

from geoppd.base.destination import PathLike, reporting_failure, staged
from geoppd.base.errors import InputError, OutputError
from geoppd.vector import geopackage
from geoppd.vector.layers import split_layer_name
from geoppd.vector.record import DetectionRecord, SurveyRecord, sidecar_path, to_json
from geoppd.vector.result import find_layer


def store_survey(result: PathLike, survey: SurveyRecord) -> None:
    path, named = split_layer_name(result)
    is_package = path.suffix.lower() == ".gpkg"
    layer, description = find_layer(path, named)
    if description is None or not isinstance(description.record, DetectionRecord):
        raise InputError(f"{result} has no record of a detection, in which to keep metadata.")
    description = structs.replace(description, record=structs.replace(description.record, survey=survey))
    if not is_package:
        with staged(sidecar_path(path)) as temporary:
            temporary.write_text(to_json(description, indent=1), encoding="utf-8")
    elif path.with_name(path.name + "-wal").exists():
        raise OutputError(f"{path} is open in another program, such as QGIS. Close it there, and run again.")
    else:
        with reporting_failure(path):
            geopackage.store_description(path, layer, description)
