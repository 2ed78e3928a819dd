"""Scans to try the methods on."""

from pathlib import Path

import numpy as np
import pandas as pd

from fastexpr.errors import InputError
from fastexpr.files import PathLike
from fastexpr.io.affymetrix import cel_xda
from fastexpr.limits import require_within

_PAIRS_PER_SET = 11
_SMALLEST_SIDE, _LARGEST_SIDE = 8, 4096


def simulate_cel_files(
    folder: PathLike, n_arrays: int = 6, *, side: int = 100, log2fc: float = 0.0, seed: int = 0
) -> tuple[list[Path], pd.DataFrame]:
    """Write binary CEL files of a square chip, and return them with their probe table.

    Each set has 11 pairs, scattered over the chip. A cell is normal background plus the set's
    log-normal level times the probe's affinity. In every second array, the level of every tenth
    set is higher by ``log2fc``. No file is replaced.

    Examples
    --------
    >>> files, layout = simulate_cel_files("scans", n_arrays=2)
    >>> [file.name for file in files], list(layout.columns)
    (['array1.CEL', 'array2.CEL'], ['probeset', 'pm_x', 'pm_y', 'mm_x', 'mm_y'])
    """
    if n_arrays < 1 or not _SMALLEST_SIDE <= side <= _LARGEST_SIDE:
        raise InputError(
            f"There must be at least one array, with a side of {_SMALLEST_SIDE} to "
            f"{_LARGEST_SIDE:,} cells."
        )
    require_within("log2fc", log2fc, -16, 16)
    rng = np.random.default_rng(seed)
    n_sets = side // 2 * side // _PAIRS_PER_SET
    owners = np.repeat(np.arange(n_sets), _PAIRS_PER_SET)
    y, x = np.divmod(rng.permutation(side // 2 * side)[: len(owners)], side)
    levels = rng.normal(6, 2.2, n_sets)
    affinities = rng.normal(0, 0.8, len(owners)) + np.array([[0], [-1.5]])
    affinities[1] += rng.normal(0, 0.7, len(owners))
    files = [Path(folder).expanduser() / f"array{i + 1}.CEL" for i in range(n_arrays)]
    files[0].parent.mkdir(parents=True, exist_ok=True)
    changes = log2fc * (np.arange(1, n_sets + 1) % 10 == 0)
    for position, file in enumerate(files):
        logs = rng.normal(levels + position % 2 * changes, 0.3)[owners] + rng.normal(
            affinities, 0.15
        )
        chip = rng.normal(90, 12, (side, side))
        chip[2 * y + np.array([[0], [1]]), x] += np.exp2(logs)
        chip = np.round(chip * rng.lognormal(0, 0.2), 1).clip(1, 2**16 - 1)
        cel_xda.write(file, chip, "Simulated")
    names = np.array([f"{i + 1}_at" for i in range(n_sets)], object)[owners]
    return files, pd.DataFrame(
        {"probeset": names, "pm_x": x, "pm_y": 2 * y, "mm_x": x, "mm_y": 2 * y + 1}
    )
