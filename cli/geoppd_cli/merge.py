"""`--merge NAME=A,B`, for every command that takes classes."""

import click


def _parse(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[str]] | None:
    merge: dict[str, list[str]] = {}
    for text in texts:
        name, _, listed = text.partition("=")
        members = [member.strip() for member in listed.split(",") if member.strip()]
        if not name.strip() or not members:
            raise click.BadParameter(f"{text!r} is not a name and its classes, as in young=pup,weaner.")
        merge.setdefault(name.strip(), []).extend(members)
    return merge or None


merge_option = click.option(
    "--merge",
    multiple=True,
    callback=_parse,
    metavar="NAME=A,B",
    help="Take the classes A and B as one, called NAME; repeat for more.",
)
