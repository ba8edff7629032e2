import numpy as np
import pytest
from playwright.sync_api import expect
from review.page.colony import BIRDS, COLONY, MIDDLE, bare_ground, birds_in, birds_near, put_square_right
from review.page.user import served


def test_from_three_clicks_to_a_taught_count(visit, tmp_path):
    with served(COLONY, tmp_path / "review") as server:
        user = visit(server.url)
        for step, advice in [
            ("Count", "Nothing to count yet"),
            ("Audit", "Count first"),
            ("Teach", "Click three"),
        ]:
            user.go_to(step)
            expect(user.heading(advice)).to_be_visible()

        user.page.get_by_label("Name of class 1").fill("tern")
        user.press("Enter")
        user.look_at(*MIDDLE)
        for bird in birds_near(MIDDLE, 3):
            user.click(*bird)
            user.wait()
        expect(user.button("Confirm square")).to_be_enabled()
        user.wait()
        assert user.number("Objects in view") == pytest.approx(len(birds_in(*user.box())), rel=0.15)

        for number in (1, 2):
            expect(user.heading(f"Make square {number} right")).to_be_visible()
            put_square_right(user)
            user.press("Enter")

        expect(user.heading("Make square 3 right")).to_be_visible()
        skipped = user.ask("state")["squares"]["current"]
        user.press("s")
        assert user.ask("state")["squares"]["current"] != skipped

        # An empty square of one's own, which costs one key.
        x, y = bare_ground(np.array((560, 100)))
        user.look_at(x, y, scale=0.1)
        user.button("Own square").click()
        user.drag((x - 8, y - 8), (x + 8, y + 8))
        expect(user.page.get_by_text("You drew this one.")).to_be_visible()
        expect(user.button("Empty")).to_be_enabled()
        user.press("n")
        expect(user.heading("Make square 4 right")).to_be_visible()

        user.go_to("Count")
        user.button("Count the whole image").click()
        expect(user.heading("Counted")).to_be_visible()
        assert user.number("Total") == pytest.approx(len(BIRDS), rel=0.05)

        user.go_to("Teach")
        model = user.ask("state")["model"]
        assert model["kind"] == "taught"
        expect(user.page.get_by_role("region", name="How good is it?")).to_contain_text(model["verdict"])
        user.go_to("Hand over")
        assert user.download("Model").path().read_bytes().startswith(b"PK")


def test_first_marks_may_be_close_together(visit, tmp_path):
    with served(COLONY, tmp_path / "review") as server:
        user = visit(server.url)
        user.look_at(*MIDDLE)
        for point in (MIDDLE, MIDDLE + 3):
            user.click(*point)
            user.wait()
        expect(user.status("Marks")).to_have_text("2 of 3")
