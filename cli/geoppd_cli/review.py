"""`geoppd review`."""

import threading
import webbrowser

import click


@click.command("review")
@click.argument("source", metavar="IMAGE|FOLDER|RESULT")
@click.option(
    "-o",
    "--output",
    metavar="FOLDER",
    help="Where to keep the work.  [default: NAME-review, beside the input]",
)
@click.option("--image", metavar="IMAGE", help="A result's image, if it has moved since the detection.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any that is free]"
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def command(source: str, output: str | None, image: str | None, port: int, no_browser: bool) -> None:
    """Look, teach, count, correct and audit in the browser.

    Nothing leaves this computer, and the input is never changed. Every edit is kept at once, so stop with Ctrl-C
    at any time, and give the same command to go on.

    \b
    Examples:
      geoppd review mosaic.tif
      geoppd review photos
      geoppd review nests.gpkg
    """
    from geoppd.review.server import AlreadyOpenError, open_review

    def say(text: str) -> None:
        click.echo(text, err=True)

    try:
        with open_review(source, output=output, image=image, port=port) as review:
            click.echo(review.address)
            say(f"Your work is kept in {review.session.work.folder}. Press Ctrl-C to stop.")
            if not no_browser:
                # A browser in the terminal would not return until it is closed.
                threading.Thread(target=webbrowser.open, args=[review.address], daemon=True).start()
            review.serve_until_stopped()
            review.save(say)
    except AlreadyOpenError as error:
        if error.address is None:
            raise
        click.echo(error.address)
        say("This review is open already, at that address.")
        if not no_browser:
            webbrowser.open(error.address)
