"""A fitted OUTRIDER model, which scores samples one at a time and can be kept in a file."""

import hashlib
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.de.nb.counts import whole_counts
from fastexpr.errors import InputError
from fastexpr.files import PathLike, atomic_file, check_folder
from fastexpr.labels import as_ids, locate
from fastexpr.limits import require_between
from fastexpr.normalize.counts import refuse_empty_samples
from fastexpr.normalize.size_factors import median_ratios
from fastexpr.outliers.autoencoder import decoder
from fastexpr.outliers.autoencoder.cells import Decoder, Placed, map_samples, take
from fastexpr.outliers.autoencoder.encoder import Encoder, fit_encoder
from fastexpr.outliers.autoencoder.result import Outrider, find_hits
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.nb_size_factors import geometric_means

_FORMAT = "fastexpr outrider 1"
_NEW_SAMPLE_STEPS = 8


class Cohort(NamedTuple):
    """What a model keeps about the samples that it was fitted to."""

    #: By modelled gene, the geometric mean count.
    references: Floats
    #: By sample, a hash of its counts, by which it is recognised if it is scored again.
    fingerprints: NDArray[np.uint64]
    noise: Floats
    #: The inverse of the positions' weighted cross-product.
    covariance: Floats


@dataclass(frozen=True, repr=False, eq=False)
class OutriderModel:
    """What ``outrider`` learnt from a cohort. It holds no counts, and scoring never changes it."""

    gene_ids: pd.Index
    #: Which of these genes passed the filter.
    modelled: Bools
    encoder: Encoder
    decoder: Decoder
    cohort: Cohort

    @property
    def dimension(self) -> int:
        """The number of latent factors."""
        return self.encoder.weights.shape[1]

    def score(self, data: DataLike, *, alpha: float = 0.05, round_counts: bool = False) -> Outrider:
        """Find the aberrant counts of any samples, each independently of the others.

        Genes are matched by name, and every modelled gene must be there. A sample that the model
        was fitted to is recognised by its counts, and gets the calls that it got then. The
        arguments and the result are as for ``outrider``.

        Examples
        --------
        >>> import fastexpr as fx
        >>> cohort = fx.simulate.counts(500, 61)
        >>> model = fx.outliers.outrider(cohort.select(samples=slice(60))).model
        >>> patient = cohort.select(samples=["sample61"]).to_frame()
        >>> patient.loc["gene007"] *= 20
        >>> model.score(patient).hits["gene"].tolist()
        ['gene007']
        """
        require_between("alpha", alpha, 0, 1)
        data = as_dataset(data)
        ids = data.genes.index
        if ids.equals(self.gene_ids):
            rows = np.flatnonzero(self.modelled)
        else:
            wanted = self.gene_ids[self.modelled]
            locate(self.gene_ids, wanted.unique(), "gene", "The model, matched by name,")
            rows = locate(ids, wanted, "gene", "The matrix to be scored")
        return score_checked(self, whole_counts(data, round_counts, "OUTRIDER")[0], rows, alpha)

    def write(self, path: PathLike, overwrite: bool = False) -> None:
        """Save the model, atomically, as a NumPy ``.npz`` archive of plain arrays."""
        self.check_output(path, overwrite)
        arrays: dict[str, Any] = {
            f"{part}.{name}": values
            for part in ("encoder", "decoder", "cohort")
            for name, values in getattr(self, part)._asdict().items()
        }
        ids = np.array(self.gene_ids, str)
        with atomic_file(path) as draft, draft.open("wb") as file:
            np.savez(file, format=_FORMAT, gene_ids=ids, modelled=self.modelled, **arrays)

    @staticmethod
    def check_output(path: PathLike, overwrite: bool = False) -> None:
        """Refuse, before any fitting, a path that ``write`` would refuse."""
        file = Path(path).expanduser()
        if file.suffix.lower() != ".npz" or file.is_dir():
            raise InputError(f"A model is saved as a file ending in .npz, which {path} is not.")
        check_folder(file)
        if file.exists() and not overwrite:
            raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")

    @classmethod
    def read(cls, path: PathLike) -> "OutriderModel":
        """Load a model that ``write`` saved. Nothing in the file is run as code."""
        try:
            with Path(path).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
                if saved["format"] != _FORMAT:
                    raise KeyError(_FORMAT)
                parts: list[Any] = [
                    kind(*(saved[f"{kind.__name__.lower()}.{name}"] for name in kind._fields))
                    for kind in (Encoder, Decoder, Cohort)
                ]
                model = cls(as_ids(saved["gene_ids"]), saved["modelled"], *parts)
            by_gene = [*model.encoder, *model.decoder, model.cohort.references]
            if {len(values) for values in by_gene} != {model.modelled.sum()}:
                raise KeyError("modelled")
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a whole OUTRIDER model saved by fastexpr.") from error
        return model

    def __repr__(self) -> str:
        size = f"{self.modelled.sum():,} genes x {len(self.cohort.noise):,} samples"
        return f"<OutriderModel: fitted to {size}, dimension {self.dimension}>"


def fit_model(data: Dataset, modelled: Bools, dimension: int | None) -> OutriderModel:
    """Fit to checked counts."""
    counts = data.matrix.select(np.flatnonzero(modelled))
    references = engine.map_genes(_references, counts, label="Size factors")
    size_factors, fingerprints = _identify(data, counts, references)
    encoder = fit_encoder(counts, size_factors, dimension)
    work = partial(_encode, encoder, size_factors)
    samples = map_samples(work, counts, encoder.weights.shape[1], "Encoding")
    fitted, noise, covariance = decoder.fit_decoder(counts, encoder, samples)
    cohort = Cohort(references, fingerprints, noise, covariance)
    return OutriderModel(data.genes.index[:], modelled, encoder, fitted, cohort)


def score_checked(
    model: OutriderModel, data: Dataset, rows: NDArray[np.intp], alpha: float
) -> Outrider:
    """Score checked counts, whose ``rows`` are the modelled genes."""
    counts, cohort = data.matrix.select(rows), model.cohort
    size_factors, fingerprints = _identify(data, counts, cohort.references)
    noise_of = dict(zip(cohort.fingerprints.tolist(), cohort.noise, strict=True))
    noise = np.array([noise_of.get(key, np.nan) for key in fingerprints.tolist()])
    parts = model.encoder, model.decoder, cohort.covariance
    work = partial(_score_block, *parts, size_factors, noise, alpha)
    samples, hits = map_samples(work, counts, model.dimension, "Scoring")
    return Outrider(model, data, rows, samples, hits, alpha)


def _references(genes: slice, counts: Floats) -> Floats:
    return geometric_means(counts)


def _identify(
    data: Dataset, counts: engine.Matrix, references: Floats
) -> tuple[Floats, NDArray[np.uint64]]:
    """The size factor and the fingerprint of each sample."""
    work = partial(_identify_block, references)
    totals, size_factors, fingerprints = engine.map_samples(work, counts, label="Size factors")
    refuse_empty_samples(data, totals, " in the modelled genes")
    return size_factors, fingerprints


def _identify_block(
    references: Floats, samples: slice, counts: Floats
) -> tuple[Floats, Floats, NDArray[np.uint64]]:
    digests = b"".join(hashlib.sha256(row).digest()[:8] for row in counts.astype("<i8"))
    totals = counts.sum(axis=1)
    counts[totals == 0] = 1  # Such a sample is refused afterwards, by name.
    return totals, median_ratios(True, references, samples, counts), np.frombuffer(digests, "<u8")


def _encode(encoder: Encoder, size_factors: Floats, span: slice, counts: Floats) -> Placed:
    positions, spreads = encoder.encode(counts, size_factors[span])
    noise, ones = np.clip(spreads**2, *decoder.NOISE), np.ones(len(counts))
    return Placed(size_factors[span], positions, spreads, noise, ones, ones, ones)


def _score_block(
    encoder: Encoder,
    fitted: Decoder,
    covariance: Floats,
    size_factors: Floats,
    known_noise: Floats,
    alpha: float,
    span: slice,
    counts: Floats,
) -> tuple[Placed, Any]:
    samples, new = _encode(encoder, size_factors, span, counts), np.isnan(known_noise[span])
    noise = np.where(new, samples.noise, known_noise[span])
    samples = samples._replace(noise=noise, inside=1.0 - new)
    samples = samples._replace(errors=decoder.sample_errors(covariance, samples))
    if len(rows := np.flatnonzero(new)):
        others = take(samples, rows)
        noise[rows] = decoder.sample_noise(encoder, fitted, others, counts[rows], _NEW_SAMPLE_STEPS)
    samples = samples._replace(information=decoder.noise_information(fitted, samples))
    return samples, find_hits(encoder, fitted, samples, counts, alpha, span.start)
