"""`geoppd.count`: the table of count, density and share imaged for each zone."""

from pathlib import Path

import pandas

from geoppd.base.destination import PathLike, check_destination
from geoppd.base.errors import OutputError
from geoppd.base.tables import write_table
from geoppd.results.survey import read_survey
from geoppd.vector.layers import LayerSource
from geoppd.vector.result import result_file
from geoppd.zones.layers import read_exclusions, read_zones


def count(
    result: PathLike,
    *,
    zones: LayerSource | None = None,
    exclude: LayerSource | None = None,
    zone_column: str | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> pandas.DataFrame:
    """Count a result's objects by zone, going by where they lie now, so that edits made in a GIS count.

    Parameters
    ----------
    result
        A layer that geoppd wrote, in any of its formats.
    zones, exclude
        Polygons in any CRS. By default, those that the detection was run with.
    zone_column
        The column that names the zones, if it has an unusual name.
    output, overwrite
        Also write the table as CSV, and whether that may replace a file.

    Returns
    -------
    pandas.DataFrame
        A row for each zone, or one called "all": `zone`, `count` (missing where nothing was imaged),
        `density_per_ha`, `share_imaged`, `area_m2` (imaged) and `zone_area_m2`. ``attrs["geoppd"]`` holds the
        total `count`, which takes an object in overlapping zones once, and the number `outside` the zones.
    """
    layer = None if zones is None else read_zones(zones, zone_column)
    exclusions = None if exclude is None else read_exclusions(exclude)
    if output is not None:
        if Path(output).suffix.lower() != ".csv":
            raise OutputError(f"The table {output} is written as CSV: end its name in .csv.")
        drawn = [file for given in (layer, exclusions) if given is not None for file in given.files]
        check_destination(output, overwrite=overwrite, inputs=[result_file(result), *drawn])
    table = read_survey(result, zones=layer, exclude=exclusions).table
    if output is not None:
        write_table(output, table)
    return table
