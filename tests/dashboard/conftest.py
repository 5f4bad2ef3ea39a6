import contextlib
import os
import shutil

import pytest

from support import showcase
from support.project import ProjectFolder


@pytest.fixture(scope="session")
def shown(tmp_path_factory):
    """Read only. A test that writes takes `own`."""
    return showcase.build(ProjectFolder(tmp_path_factory.mktemp("shown")))


@pytest.fixture
def own(shown, tmp_path):
    return ProjectFolder(shutil.copytree(shown.root, tmp_path / "own"))


@contextlib.contextmanager
def _serving(project):
    with project.start("ui", "--port", 0, "--no-open", stderr=None) as process:
        try:
            yield process.stdout.readline().strip().removesuffix("/")
        finally:
            process.kill()


@pytest.fixture(scope="session")
def site(shown):
    with _serving(shown) as address:
        yield address


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda project: stack.enter_context(_serving(project))


# Not for the session: Playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "google-chrome", "chromium-browser")
    binary = next(filter(None, map(shutil.which, names)), None)
    if binary is None:
        missing = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
        missing("There is no browser. Install Chromium, or set CHROMIUM to its path.")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=binary)


@pytest.fixture
def page(browser):
    """Fails the test on any script error, policy violation or failed request."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(60_000)
    page.on("console", lambda it: it.type == "error" and problems.append(it.text))
    page.on("pageerror", problems.append)
    yield page
    page.close()
    assert problems == []
