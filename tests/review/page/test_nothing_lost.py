from playwright.sync_api import expect
from review.page.colony import MIDDLE, bare_ground
from review.page.user import served

GAP = bare_ground(MIDDLE, 20)


def start_correcting(user):
    user.go_to("Correct")
    user.look_at(*MIDDLE)
    return user.number("Total")


def test_a_second_tab_stays_in_step(user, visit, counted):
    other = visit(counted.url)
    total, _ = start_correcting(user), start_correcting(other)
    in_view = other.number("Objects in view")
    user.click(*GAP)
    other.expect_total(total + 1)
    assert other.number("Objects in view") == in_view + 1
    other.press("Control+z")
    user.expect_total(total)


def test_an_edit_that_the_disk_refuses_waits_in_sight(user):
    total = start_correcting(user)
    refusal = {"error": "The disk is full.", "code": "disk"}
    user.page.route("**/api/edit", lambda route: route.fulfill(status=507, json=refusal), times=1)
    user.click(*GAP)
    expect(user.page.get_by_role("alert")).to_contain_text("The disk is full. Your last edit is not saved")
    expect(user.status("Saving")).to_have_text("Not saved")
    user.click(*MIDDLE, button="right")
    expect(user.page.get_by_text("That edit was not made")).to_be_visible()

    user.button("Try again").click()
    user.expect_total(total + 1)
    expect(user.page.get_by_role("alert")).to_be_hidden()


def test_an_edit_whose_answer_is_lost_counts_once(user):
    total = start_correcting(user)
    user.page.route("**/api/edit", lambda route: (route.fetch(), route.abort()), times=1)
    with user.page.expect_response("**/api/edit"):
        user.click(*GAP)
    user.wait()
    user.expect_total(total + 1)


def test_a_killed_server_is_shown_and_a_restart_has_every_edit(visit, colony_result, tmp_path):
    with served(colony_result, tmp_path / "review") as server:
        user = visit(server.url)
        total = start_correcting(user)
        user.click(*GAP)
        user.expect_total(total + 1)
    expect(user.page.get_by_role("alert")).to_contain_text(
        "geoppd does not answer. All your edits are saved."
    )

    with served(colony_result, tmp_path / "review") as server:
        user = visit(server.url)
        user.expect_total(total + 1)
        user.press("Control+z")
        user.expect_total(total)
