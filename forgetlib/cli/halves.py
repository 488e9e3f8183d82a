"""``forgetlib halves``: which candidates each seed of an audit trains on."""

from pathlib import Path
from typing import Annotated

from typer import Option

from forgetlib.errors import InputError


def halves(
    candidates: Annotated[int, Option(help="Size of the pool: twice the number to forget.")],
    seeds: Annotated[int, Option(help="Number of runs, each with its own half.")],
    out: Annotated[Path, Option(help="Folder for halves.csv and manifest.json.")],
    seed: Annotated[int, Option(help="Seed of the draw.")] = 0,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace other halves in that folder.")
    ] = False,
) -> None:
    """Draw a fresh random half of the candidates for each seed of an audit."""
    import numpy as np

    from forgetlib.cli.results import sha256_of
    from forgetlib.data.scores import draw_halves
    from forgetlib.files import output_folder, write_manifest, write_text
    from forgetlib.measure.paired import PairedAudit

    text = draw_halves(candidates, seeds, seed=seed).to_csv(index=False, lineterminator="\n")
    path = out / "halves.csv"
    # Models may have been trained on the old halves. More seeds keep them, so that loses nothing.
    if path.exists() and not overwrite and not text.encode().startswith(path.read_bytes()):
        raise InputError(f"{path} holds other halves: choose another --out, or give --overwrite")
    output_folder(out)
    write_text(path, text)
    parameters = {"candidates": candidates, "seeds": seeds}
    write_manifest(out, parameters=parameters, seed=seed, data_sha256=sha256_of([path]))
    blank = PairedAudit(np.zeros(seeds), 0.5, candidates // 2, 0.95)
    print(
        f"For each seed, train on the retain set and that seed's {candidates // 2:,} members, "
        f"forget the members, and score all {candidates:,} candidates."
    )
    if blank.powerless:
        print("Notice: So few candidates and seeds could not show even a total leak.")
    else:
        print(
            f"With {seeds} seed(s), an audit sees leaks up to a kappa near {blank.blind_from:.2g}."
        )
    print(f"Wrote halves.csv and manifest.json to {out}")
