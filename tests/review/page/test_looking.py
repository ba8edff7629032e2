import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from review.page.colony import COLONY, MIDDLE, SIZE, birds_in
from review.page.user import served

import geoppd


def yellow_share(picture):
    return (np.abs(picture - (255, 230, 0)).sum(axis=2) < 90).mean()


def test_ellipses_lie_on_the_birds_and_a_key_hides_them(user):
    user.look_at(*MIDDLE, scale=1 / 16)
    drawn = user.picture()
    assert user.number("Objects in view") == pytest.approx(len(birds_in(*user.box())), abs=2)

    user.press("h")
    bare = user.picture()

    assert yellow_share(drawn) > 0.001 and yellow_share(bare) == 0
    frame = user.map.bounding_box()
    x, y = np.subtract(user.on_screen(*MIDDLE), (frame["x"] + 180, frame["y"] + 130)).astype(int)
    # The bird is pale on dark mud, and its own ellipse leaves it bare but surrounds it.
    assert bare[y, x].mean() > np.median(bare) + 50
    assert (drawn[y, x] == bare[y, x]).all()
    for ray in (drawn[y, x : x + 80], drawn[y, x - 80 : x], drawn[y : y + 80, x], drawn[y - 80 : y, x]):
        assert (ray[:, 0] - ray[:, 2]).max() > 150


def test_the_map_pans_and_zooms_with_a_true_scale_bar_and_a_reload_keeps_the_place(user):
    user.look_at(300, 200, scale=0.5)
    bar = user.page.get_by_role("figure", name="Scale")
    assert (bar.inner_text(), round(bar.bounding_box()["width"])) == ("5 m", 100)

    user.press("+")
    expect(bar).to_have_text("2 m")
    user.press("ArrowRight")
    assert np.reshape(user.box(), (2, 2)).mean(axis=0) == pytest.approx((315, 200), abs=0.5)

    user.page.get_by_role("figure", name="Overview").click(position={"x": 33, "y": 66})
    user.wait()
    assert np.reshape(before := user.box(), (2, 2)).mean(axis=0) == pytest.approx((160, 320), abs=6)
    expect(user.page).to_have_url(re.compile(r"step=look&image=0&x=1\d\d"))
    user.page.reload()
    user.wait()
    assert user.box() == pytest.approx(before, abs=0.2)


def test_contrast_changes_the_picture(user):
    user.look_at(*MIDDLE)
    user.press("h")
    user.button("Contrast").click()
    plain = user.picture()[:, :400]
    user.page.get_by_label("Brightness").fill("-1")
    assert user.picture()[:, :400].mean() == pytest.approx(plain.mean() / 2, rel=0.05)
    user.button("Fit to this view").click()
    assert user.picture()[:, :400].std() > 1.1 * plain.std()
    user.button("Reset").click()
    assert (user.picture()[:, :400] == plain).all()


def test_the_threshold_filters_before_the_server_answers(user):
    total, in_view = user.number("Total"), user.number("Objects in view")
    held = []
    user.page.route("**/api/edit", lambda route: held.append(route))
    user.page.get_by_label("Threshold").press("End")
    expect(user.status("Objects in view")).not_to_have_text(f"{in_view:,} in view")
    fewer = user.number("Objects in view")
    assert fewer < in_view and user.number("Total") == total

    held[0].continue_()
    user.page.unroute("**/api/edit")
    user.expect_total(fewer)
    user.page.get_by_role("button", name="Back to").click()
    user.expect_total(total)


def test_many_objects_are_density_from_afar_and_can_be_lassoed(visit, tmp_path):
    geoppd.simulate(tmp_path / "many.tif", width=1300, height=1300, count=13_000, cover=0.9, collar=False)
    found = geoppd.detect(tmp_path / "many.tif", output=tmp_path / "many.gpkg", size=SIZE)
    with served(tmp_path / "many.gpkg", tmp_path / "review") as server:
        user = visit(server.url)
        expect(user.page.get_by_role("figure", name="Density")).to_be_visible()
        user.go_to("Correct")
        user.press("l")
        user.drag((400, 400), (700, 400), (700, 700), (400, 700))
        inside = len(user.objects_in(400, 400, 700, 700))
        user.press("Delete")
        assert len(found) - user.number("Total") == pytest.approx(inside, rel=0.05)

        user.click(900, 900)
        user.wait()
        expect(user.page.get_by_role("figure", name="Density")).to_be_hidden()
        assert user.number("Objects in view") > 100


def test_a_folder_of_plain_photos_is_counted_as_one(visit, tmp_path):
    (tmp_path / "photos").mkdir()
    with Image.open(COLONY) as colony:
        colony.convert("RGB").crop((120, 100, 320, 300)).save(tmp_path / "photos/a & co.png")
        colony.convert("RGB").crop((320, 200, 520, 360)).save(tmp_path / "photos/b.png")
    with served(tmp_path / "photos", tmp_path / "review") as server:
        user = visit(server.url)
        expect(user.page.get_by_role("figure", name="Scale")).to_have_text(re.compile(r"\d px"))
        user.page.get_by_text("Or type their size").click()
        user.page.get_by_label("Narrowest width").fill("3")
        user.page.get_by_label("Longest length").fill("8")
        user.button("Use this size").click()
        user.go_to("Count")
        user.button("Count all 2 images").click()
        expect(user.heading("Counted")).to_be_visible()
        user.wait()

        user.page.get_by_label("Image", exact=True).select_option(label="a & co.png")
        user.wait()
        first = user.number("Objects in view")
        user.map.focus()
        user.press("PageDown")
        expect(user.page.get_by_label("Image", exact=True)).to_have_value("1")
        second = user.number("Objects in view")

        assert first == pytest.approx(len(birds_in(120, 100, 320, 300)), abs=12)
        assert second == pytest.approx(len(birds_in(320, 200, 520, 360)), abs=12)
        user.expect_total(first + second)
