"""The package as a reader installs it, the site that it renders, and a browser with no network.

An environment gets exactly the dependencies that the package declares for the chosen extras. They
are linked from the present environment, so that nothing is downloaded.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import venv
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from playwright.sync_api import expect

from forgetbook.site.pdf import chromium
from forgetlib import InputError

BUILD_FILES = ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore")
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation")
PHONE = {"width": 375, "height": 740}
PATIENCE_MS = 120_000


class QuietHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/favicon.ico":  # Chromium asks for it when it shows a bare picture
            return super().do_GET()
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def call(*command, **options):
    # A hook that runs the tests would otherwise point git at the real repository.
    clean = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(command, capture_output=True, text=True, env=clean, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="session")
def source(tmp_path_factory, pytestconfig):
    """A git repository of the sources as they are now, committed or not."""
    folder, root = tmp_path_factory.mktemp("source"), pytestconfig.rootpath
    for name in ("forgetlib", "book"):
        shutil.copytree(root / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (*BUILD_FILES, "_config.yml", "_toc.yml"):
        shutil.copy(root / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Sources"]):
        call(*git, *step, cwd=folder)
    call("git", "clean", "-fdX", cwd=folder)  # what an earlier run of a chapter left is no source
    return folder


@pytest.fixture(scope="session")
def installed(source, tmp_path_factory):
    """The folder into which pip has put the package alone, from the repository's URL."""
    folder = tmp_path_factory.mktemp("installed")
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    call(*pip, "install", *OFFLINE, "--no-compile", "--target", folder, f"git+{source.as_uri()}")
    return folder


def dependencies(package, extras, seen):
    for requirement in map(Requirement, package.requires or []):
        marker = requirement.marker
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in ["", *extras]):
            key = requirement.name, frozenset(requirement.extras)
            if key not in seen:
                seen.add(key)
                yield requirement.name
                yield from dependencies(distribution(requirement.name), requirement.extras, seen)


@cache
def top_level(name):
    package = distribution(name)
    tops = {
        line.partition(",")[0].partition("/")[0] for line in package.read_text("RECORD").split("\n")
    }
    return [package.locate_file(top) for top in tops - {"", "..", "__pycache__"}]


@pytest.fixture(scope="session")
def forgetlib(installed, tmp_path_factory):
    """Runs the installed command with only these extras, and returns its status and its errors."""

    @cache
    def python(extras):
        home = tmp_path_factory.mktemp("environment")
        venv.create(home, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
        needed = dependencies(PathDistribution(next(installed.glob("*.dist-info"))), extras, set())
        for top in [*installed.iterdir(), *(top for name in needed for top in top_level(name))]:
            if not (packages / top.name).is_symlink():
                (packages / top.name).symlink_to(top)
        return home / "bin" / "python"

    def run(*arguments, extras, cwd):
        command = [python(extras), installed / "bin" / "forgetlib", *arguments]
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
        return done.returncode, done.stderr

    return run


@pytest.fixture(scope="session")
def site(request, tmp_path_factory):
    """The strict build of the stored outputs, by the installed package, or `FORGETLIB_SITE`."""
    if built := os.environ.get("FORGETLIB_SITE"):
        return Path(built).resolve()
    forgetlib, folder = request.getfixturevalue("forgetlib"), tmp_path_factory.mktemp("site")
    status, errors = forgetlib("book", "--no-execute", extras=("book", "deep"), cwd=folder)
    if status or errors:
        pytest.fail(errors, pytrace=False)
    return folder / "_build" / "html"


@pytest.fixture(scope="module")
def address(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    expect.set_options(timeout=PATIENCE_MS)
    try:
        with chromium(offline, "--disable-gpu") as started:
            yield started
    except InputError as error:
        stop = pytest.fail if os.environ.get("FORGETLIB_REQUIRE_BROWSER") else pytest.skip
        stop(str(error))


@pytest.fixture(scope="module")
def phone(browser, address):
    """Its tabs share a cache, so that the theme and MathJax are compiled once."""
    context = browser.new_context(viewport=PHONE, base_url=address)
    context.set_default_timeout(PATIENCE_MS)
    return context


@pytest.fixture
def page(phone, address):
    """A phone's tab. A logged error, or a request that leaves the site or fails, fails the test."""
    tab, faults, local = phone.new_page(), [], (address, "file:")
    tab.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    tab.on("response", lambda response: response.status < 400 or faults.append(response.url))
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("console", lambda message: message.type != "error" or faults.append(message.text))
    yield tab
    tab.close()
    assert faults == []
