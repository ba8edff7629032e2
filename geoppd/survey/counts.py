"""`geoppd.count`: the table of count, density and share imaged for each zone."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas

from geoppd.base.destination import PathLike, check_destination
from geoppd.base.errors import OutputError, SettingError
from geoppd.base.tables import write_table
from geoppd.results.classes import classes_of, regrouped, table_by_class
from geoppd.results.survey import read_survey
from geoppd.vector.layers import LayerSource
from geoppd.vector.result import result_file
from geoppd.zones.layers import ZoneLayer, read_exclusions, read_zones


def count(
    result: PathLike,
    *,
    zones: LayerSource | None = None,
    exclude: LayerSource | None = None,
    zone_column: str | None = None,
    merge: Mapping[str, Sequence[str]] | None = None,
    leave_out: Sequence[str] = (),
    output: PathLike | None = None,
    overwrite: bool = False,
) -> pandas.DataFrame:
    """Count a result's objects by zone and class, going by where they lie now, so that edits made in a GIS count.

    Parameters
    ----------
    result
        A layer that geoppd wrote, in any of its formats. The folder of a batch's results gives its counts.csv as
        the layers are now, and its totals.
    zones, exclude
        Polygons in any CRS. By default, those that the detection was run with.
    zone_column
        The column that names the zones, if it has an unusual name.
    merge
        Classes to count as one, under a name for each set: ``{"adult": ["cow", "bull"]}``.
    leave_out
        Classes that are not wanted, and are in no count.
    output, overwrite
        Also write the table as CSV, and whether that may replace a file.

    Returns
    -------
    pandas.DataFrame
        A row for each zone, or one called "all": `zone`, `count` (missing where nothing was imaged),
        `density_per_ha`, `share_imaged`, `area_m2` (imaged) and `zone_area_m2`. ``attrs["geoppd"]`` holds the
        total `count`, which takes an object in overlapping zones once, and the number `outside` the zones.
        With classes there is a row for each zone and `class`, and the totals have `classes` and any `left_out`.
        They also have the detector's `doubt`, if it had one. Any metadata of the survey, such as `taxon` and
        `date`, has columns at the end, and stands in the totals as `survey`.
    """
    layer = None if zones is None else read_zones(zones, zone_column)
    exclusions = None if exclude is None else read_exclusions(exclude)
    if output is not None:
        if Path(output).suffix.lower() != ".csv":
            raise OutputError(f"The table {output} is written as CSV: end its name in .csv.")
        drawn = [file for given in (layer, exclusions) if given is not None for file in given.files]
        check_destination(output, overwrite=overwrite, inputs=[result_file(result), *drawn])
    if not result_file(result).is_dir():
        table = _count_layer(result, layer, exclusions, merge, leave_out)
    elif layer or exclusions or merge or leave_out:
        raise SettingError(
            f"{result} is a folder. A batch is counted with its own zones and classes: to change those, give one "
            "of its layers."
        )
    else:
        table = _count_batch(result_file(result))
    if output is not None:
        write_table(output, table)
    return table


def _count_batch(root: Path) -> pandas.DataFrame:
    # One result's count does not wait for these.
    from geoppd.survey.tables import read_batch
    from geoppd.survey.totals import batch_totals

    summary, counts = read_batch(root)
    counts = counts.astype({"count": "Int64"})
    counts.attrs["geoppd"] = batch_totals(summary, root)
    return counts


def _count_layer(
    result: PathLike,
    zones: ZoneLayer | None,
    exclude: ZoneLayer | None,
    merge: Mapping[str, Sequence[str]] | None,
    leave_out: Sequence[str],
) -> pandas.DataFrame:
    survey = read_survey(result, zones=zones, exclude=exclude, columns=["class"])
    classes = classes_of(survey)
    if merge or leave_out:
        if classes is None:
            raise SettingError(
                f"{result} has no classes to merge or leave out. They stand in a column 'class'."
            )
        classes = regrouped(classes, merge or {}, leave_out)
    table = table_by_class(survey, classes)
    totals = table.attrs["geoppd"]
    if leave_out:
        totals["left_out"] = len(survey.objects) - totals["count"]
    if survey.detection and survey.detection.summary.doubt:
        totals["doubt"] = survey.detection.summary.doubt
    if survey.detection and (given := survey.detection.survey.given):
        table = table.assign(**given)
        table.attrs["geoppd"] = totals | {"survey": given}
    return table
