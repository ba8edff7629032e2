from contextlib import ExitStack
from pathlib import Path

import pytest
from review.page.colony import COLONY, SIZE
from review.page.user import User, chromium, served

import geoppd


# Not for the session, since Playwright keeps an event loop running that other tests would trip over.
@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def visit(browser):
    """Opens an address, and fails the test if the page threw an error or reached for anything else."""
    users = []
    with ExitStack() as pages:

        def opened(url):
            users.append(user := User(browser, url))
            pages.callback(user.page.close)
            return user

        yield opened
    assert [problem for user in users for problem in user.problems] == []


@pytest.fixture(scope="session")
def colony_result(tmp_path_factory):
    path = tmp_path_factory.mktemp("result") / "birds.gpkg"
    geoppd.detect(COLONY, output=path, size=SIZE)
    return path


@pytest.fixture(scope="module")
def counted(colony_result, tmp_path_factory):
    """A server on the counted sample colony, which the tests of a module share."""
    with served(colony_result, tmp_path_factory.mktemp("work") / "review") as server:
        yield server


@pytest.fixture
def user(visit, counted):
    """Someone at that server, whose edits are undone afterwards."""
    user = visit(counted.url)
    yield user
    while user.ask("state")["undo"]:
        assert user.page.request.post(f"{counted.url}api/undo", data={}).ok


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.needs("chromium"))
            item.add_marker(pytest.mark.needs("page"))
