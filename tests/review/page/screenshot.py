"""Makes the manual's picture of the page: PYTHONPATH=tests python -m review.page.screenshot"""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect
from review.page.colony import COLONY, birds_near
from review.page.user import User, chromium, served

PICTURE = COLONY.parents[1] / "docs/images/review.png"
CROWD = (450, 330)

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as work,
        served(COLONY, Path(work, "review")) as server,
        chromium() as browser,
    ):
        user = User(browser, server.url)
        user.look_at(*CROWD)
        for bird in birds_near(CROWD, 3):
            user.click(*bird)
        expect(user.button("Confirm square")).to_be_enabled()
        expect(user.page.get_by_role("region", name="In progress")).to_have_count(0)
        user.wait()
        picture = Image.open(io.BytesIO(user.page.screenshot())).convert("RGB")
        picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(PICTURE, optimize=True)
