"""One job to a folder: what a command may replace there, and the manifest that says so."""

import hashlib
import json
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forgetlib.errors import InputError
from forgetlib.files import (
    MANIFEST,
    package_versions,
    replacing_together,
    require_no_folders,
    require_writable,
    write_text,
)

MANIFEST_FORMAT_VERSION = 1
ADVICE = "choose another folder, or give --overwrite"
# An input counts by its contents, not by its path, and a verdict is printed, not stored.
_NOT_COMPARED = {"source", "verdict_schedule"}
# What `ratio` took for granted before these were options, and so left out of its manifests.
_ONCE_IMPLIED = {
    "metric": "excess",
    "cost": "cost",
    "higher_is_better": False,
    "reference": 0,
    "baseline": "retrain",
}


@dataclass(frozen=True, kw_only=True)
class Job:
    """A command with its settings and its data, and the folder ``out`` for its results.

    Call :meth:`check` before the work, and write the results within :meth:`saving`.
    """

    command: str
    parameters: Mapping[str, object]
    seed: int | None
    data_sha256: str
    out: Path
    overwrite: bool
    inputs: Collection[Path] = ()
    """Files that the job reads. Not even ``overwrite`` replaces them."""
    inherited: Collection[str] = ()
    """Files in ``out`` that this job is known to have written, although no manifest says so."""

    def check(self, names: Collection[str]) -> None:
        """Refuse a folder in which results with these names would destroy something."""
        require_writable(self.out)
        names = [*names, MANIFEST]
        for name in filter(self._is_input, names):
            raise InputError(
                f"the results would overwrite the input {self.out / name}: choose another --out"
            )
        require_no_folders(self.out, names)
        if self.overwrite:
            return
        earlier = read_manifest(self.out)
        if earlier and (difference := self.difference(earlier)):
            raise InputError(f"{self.out} holds another job's results ({difference}): {ADVICE}")
        own = {*self.inherited, *self._unchanged(earlier)}
        if earlier:  # the first manifests listed no files
            own |= {MANIFEST} if "files" in earlier else set(names)
        refuse_foreign(self.out, set(names) - own)

    @contextmanager
    def saving(self) -> Iterator[Path]:
        """Yield a folder to write to. Its files and a manifest then enter ``out`` together."""
        obsolete: set[str] = set()
        with replacing_together(self.out, obsolete) as staging:
            yield staging
            files = {p.name: sha256_of([p]) for p in sorted(staging.iterdir()) if p.is_file()}
            self.check(files)  # again, since the folder may have changed during the work
            earlier = self._unchanged(read_manifest(self.out))
            if not earlier.isdisjoint(files):  # the rest of that set would pass for part of this
                obsolete.update(name for name in earlier if not self._is_input(name))
            manifest = {
                "format_version": MANIFEST_FORMAT_VERSION,
                "command": self.command,
                "parameters": self.parameters,
                "seed": self.seed,
                "data_sha256": self.data_sha256,
                "versions": package_versions(),
                "files": files,
            }
            write_text(staging / MANIFEST, json.dumps(manifest, indent=2) + "\n")

    def difference(self, manifest: Mapping[str, Any]) -> str:
        """How the job that wrote ``manifest`` differs from this one; empty if it does not."""
        command = "study" if "protocol" in manifest else manifest.get("command", self.command)
        if command != self.command:
            return f"from forgetlib {command}"
        then = _ONCE_IMPLIED | manifest["parameters"] | {"seed": manifest.get("seed")}
        now = _ONCE_IMPLIED | json.loads(json.dumps(self.parameters)) | {"seed": self.seed}
        names = [name for name in now | then if name not in _NOT_COMPARED]
        if changed := [name for name in names if not _same(then.get(name), now.get(name))]:
            return f"it differs in {', '.join(changed[:3])}" + ", ..." * (len(changed) > 3)
        return "" if manifest.get("data_sha256") == self.data_sha256 else "its input was different"

    def _unchanged(self, manifest: Mapping[str, Any]) -> set[str]:
        hashes = manifest.get("files", {})
        listed = (path for path in self.out.glob("*") if path.name in hashes and path.is_file())
        return {path.name for path in listed if sha256_of([path]) == hashes[path.name]}

    def _is_input(self, name: str) -> bool:
        return os.path.realpath(self.out / name) in map(os.path.realpath, self.inputs)


def _same(then: object, now: object) -> bool:
    """Computed settings, such as a grid, differ in their last digits between processors."""
    if isinstance(then, list) and isinstance(now, list):
        return len(then) == len(now) and all(map(_same, then, now))
    if isinstance(then, float) and isinstance(now, float):
        return math.isclose(then, now, rel_tol=1e-12)
    return then == now


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of a job or a study; empty if there is none, or it is another program's."""
    try:
        manifest = dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    parts = manifest.get("protocol", manifest.get("parameters")), manifest.get("files", {})
    ours = "format_version" in manifest and all(isinstance(part, dict) for part in parts)
    return manifest if ours else {}


def refuse_foreign(folder: Path, names: Collection[str]) -> None:
    """None of these files may exist, since the job is not known to have written them."""
    for path in filter(os.path.lexists, (folder / name for name in sorted(names))):
        raise InputError(f"{path} was not written by this job, or was changed since: {ADVICE}")


def sha256_of(paths: Iterable[Path]) -> str:
    """The hash of the files' contents, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
