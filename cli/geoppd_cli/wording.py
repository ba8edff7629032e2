"""Words that several commands print."""


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun, such as "1 image" or "1,200 images"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
