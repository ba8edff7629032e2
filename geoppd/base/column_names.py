"""What people and programs call the columns that several kinds of table share, the likeliest first."""

IMAGE_COLUMNS = (
    *("image_path", "image", "images", "path", "image_name", "filename", "file_name", "file"),
    *("image_id", "mosaic", "photo"),
)
CORNER_COLUMNS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("x1", "y1", "x2", "y2"),
)
