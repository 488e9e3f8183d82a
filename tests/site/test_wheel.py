"""The package, installed in new environments outside the checkout.

An environment gets exactly the dependencies that the package declares for the chosen extras. They
are linked from the present environment, so that the test downloads nothing.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from forgetlib.notebooks.execute import read_notebook
from forgetlib.notebooks.locations import book_folder, chapter_path

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
BUILD_FILES = ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore")
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation")


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def build_wheel(source, folder):
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def source(tmp_path_factory, pytestconfig):
    """A git repository of the sources as they are now, committed or not."""
    folder, root = tmp_path_factory.mktemp("source"), pytestconfig.rootpath
    for name in ("forgetlib", "book"):
        shutil.copytree(root / name, folder / name)
    for name in (*BUILD_FILES, "_config.yml", "_toc.yml"):
        shutil.copy(root / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    # A hook that runs the tests would otherwise point git at the real repository.
    clean = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Sources"]):
        call(*git, *step, cwd=folder, env=clean)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """Built as a release would be: from the source distribution."""
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    return next(folder.glob("*.whl"))


def dependencies(package, extras, seen):
    for requirement in map(Requirement, package.requires or []):
        marker = requirement.marker
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in ["", *extras]):
            key = requirement.name, frozenset(requirement.extras)
            if key not in seen:
                seen.add(key)
                yield (needed := distribution(requirement.name))
                yield from dependencies(needed, requirement.extras, seen)


@pytest.fixture
def install(wheel, tmp_path):
    """Returns the `forgetlib` command of a new environment, run in an empty folder."""

    def environment(*extras):
        home = tmp_path / "environment"
        venv.create(home, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
        call(*PIP, "--python", home / "bin" / "python", "install", *OFFLINE, wheel)
        installed = PathDistribution(next(packages.glob("forgetlib-*.dist-info")))
        for needed in dependencies(installed, extras, set()):
            for top in {file.parts[0] for file in needed.files or []} - {"..", "__pycache__"}:
                if not (packages / top).is_symlink():
                    (packages / top).symlink_to(needed.locate_file(top))

        def forgetlib(*arguments):
            command = [home / "bin" / "forgetlib", *arguments]
            variables = {name: v for name, v in os.environ.items() if name != "PYTHONPATH"}
            done = subprocess.run(
                command, cwd=tmp_path, env=variables, capture_output=True, text=True
            )
            return done.returncode, done.stderr

        return forgetlib

    return environment


def files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_wheel_carries_the_chapters_and_their_records(wheel, source):
    stored = [path for path in (source / "book").rglob("[!.]*") if path.is_file()]
    stored += [source / "_config.yml", source / "_toc.yml"]
    wanted = {
        f"forgetlib/_source/{path.relative_to(source).as_posix()}".replace(
            "forgetlib/_source/book/forgetbook", "forgetbook"
        )
        for path in stored
        if not {".ipynb_checkpoints", "__pycache__"} & set(path.parts)
    }
    assert "forgetbook/trivial.py" in wanted
    assert "forgetlib/_source/book/synthetic.ipynb" in wanted
    assert wanted - files(wheel).keys() == set()


def test_a_git_url_installs_the_same_files(wheel, source, tmp_path):
    assert files(build_wheel(f"git+{source.as_uri()}", tmp_path)) == files(wheel)


def test_without_extras_phase_works_and_the_rest_say_what_to_install(install, tmp_path):
    forgetlib = install()
    assert forgetlib("phase", "synthetic", "--max-steps=100", "--runs=2", "--out=a") == (0, "")
    assert (tmp_path / "a" / "phase.csv").is_file()
    for extra, *command in [
        ("book", "run", "synthetic"),
        ("book", "book"),
        ("deep", "study", "smoke"),
    ]:
        status, error = forgetlib(*command, "--out=b")
        assert (status, error.count("\n")) == (2, 1), error
        assert f'pip install ".[{extra}]"' in error


def test_without_deep_the_transfer_chapters_say_what_to_install(install):
    forgetlib = install("book")
    for command in (["book"], ["run", "what_breaks"]):
        status, error = forgetlib(*command, "--out=b")
        assert (status, error.count("\n")) == (2, 1), error
        assert 'pip install ".[deep]"' in error


@pytest.mark.parametrize("chapter", ["trivial", "deep_ratio"])  # the second reads the records
def test_with_book_and_deep_a_chapter_runs(install, tmp_path, chapter):
    quick = read_notebook(chapter_path(chapter)).metadata["forgetlib"]["quick"]
    (tmp_path / "quick.json").write_text(json.dumps(quick))
    assert install("book", "deep")("run", chapter, "-f", "quick.json", "--out=a") == (0, "")
    assert list((tmp_path / "a").glob("*.pdf"))


def test_with_book_and_deep_the_book_renders(install, tmp_path):
    assert install("book", "deep")("book", "--no-execute") == (0, "")
    rendered = {path.stem for path in (tmp_path / "_build" / "html" / "book").glob("*.html")}
    assert rendered >= {path.stem for path in book_folder().glob("*.ipynb")}
