"""Labels as people hold them, placed on the pixels of their images."""

from geoppd.labels.images import LabelledImage, read_labels

__all__ = ["LabelledImage", "read_labels"]
