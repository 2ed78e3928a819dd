"""The front door: finds out what a file is, and joins its contents with the user's tables."""

import os
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.errors import InputError, listing, require_choice
from fastexpr.files import PathLike, reporting_full_disk, s3_address
from fastexpr.io import gct, geo, miniml, per_sample
from fastexpr.io.delimited import collect
from fastexpr.io.doubtful_columns import checked
from fastexpr.io.excel import open_sheet
from fastexpr.io.header import read_header
from fastexpr.io.output import write_store
from fastexpr.io.parquet import read_parquet, read_parquet_table
from fastexpr.io.request import Parsed, Request
from fastexpr.io.rows import read_rows
from fastexpr.io.sources import existing, expand, kind_of, seekable
from fastexpr.io.spool import Spool
from fastexpr.io.tables import read_cells, with_id_index, with_users_types
from fastexpr.io.text import Text, open_text
from fastexpr.labels import align_table, is_id_heading, own_ids
from fastexpr.scale import SCALES, Scale

Sources = PathLike | Iterable[PathLike] | Mapping[str, PathLike]


def read(
    path: Sources,
    samples: Any = None,
    genes: Any = None,
    *,
    store: PathLike | None = None,
    scale: Scale | None = None,
    overwrite: bool = False,
    rename: Mapping[str, str] | Callable[[str], str] | None = None,
    transpose: bool = False,
    annotation: Collection[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    platform: str | None = None,
    strand: str | None = None,
    tx2gene: Any = None,
) -> Dataset:
    """Read expression values, (genes, samples). The contents tell the format.

    Parameters
    ----------
    path
        A matrix: delimited text, GCT, featureCounts, Parquet, xlsx, GEO series matrix, SOFT or
        MINiML, compressed or not; or a store, h5ad or AnnData Zarr, which stay on disk. Or a file
        for each sample (HTSeq, STAR, salmon, kallisto, RSEM), as a list, a folder, an archive, a
        pattern such as ``"quant/*/quant.sf"`` or a mapping from sample names to files.
    samples, genes
        Tables, or files of them, matched by name. They may have further rows. Their columns
        join, and take precedence over, those that the matrix's file holds.
    store
        A path to stream the matrix to, in bounded memory, instead of loading it.
    scale
        ``"counts"``, ``"linear"``, ``"log2"`` or ``"unknown"``, if format and values do not tell.
    overwrite
        Whether ``store`` may replace a store that is already there.
    rename
        New names for the matrix's samples, as a mapping or a function, to match ``samples``.
    transpose
        Whether the file has samples in its rows.
    annotation
        Numeric columns that are not samples, beyond usual ones such as ``Length``.
    decimal
        ``"."`` or ``","``, for the rare text file whose numbers do not show it.
    sheet, layer, platform
        The sheet of a workbook, the layer (or ``"raw"``) of AnnData, the platform of a GEO series.
    strand
        STAR's column: ``"unstranded"``, ``"forward"`` or ``"reverse"``. By default the counts
        decide, and the sample table records it.
    tx2gene
        Transcript and gene ids, as a file or table of two columns or as a mapping. Counts are
        summed to genes, and their average lengths become ``Dataset.lengths``.

    Examples
    --------
    >>> _ = open("counts.csv", "w").write("gene,Length,a,b\\nNA,900,0,3\\ng2,450,7,9\\n")
    >>> _ = open("samples.csv", "w").write("sample,dose\\nb,5\\na,0\\n")
    >>> data = read("counts.csv", samples="samples.csv")
    >>> data.genes["Length"].to_dict(), data.samples["dose"].to_dict()
    ({'NA': 900, 'g2': 450}, {'a': 0, 'b': 5})
    """
    require_choice("scale", scale, [*SCALES, None])
    require_choice("decimal", decimal, [".", ",", None])
    names, sources = named_sources(path)
    options = dict(sheet=sheet, layer=layer, platform=platform, strand=strand, tx2gene=tx2gene)  # noqa: C408
    request = Request(
        rename=rename,
        transpose=transpose,
        annotation=[annotation] if isinstance(annotation, str) else annotation,
        decimal=decimal,
        options={name: value for name, value in options.items() if value is not None},
    )
    if store is not None:
        from fastexpr.store import check_output
        from fastexpr.store.location import Location

        # A store may go inside a folder of files, but not inside one that is itself the data.
        inputs = [source for source in sources if kind_of(Path(source)) != "folder"]
        check_output(store, overwrite, inputs)
        request.scratch = Location.of(store).scratch_folder()
    sample_table = UserTable(samples, "sample", decimal)
    gene_table = UserTable(genes, "gene", decimal)
    request.samples = sample_table.frame
    with ExitStack() as stack, reporting_full_disk(store or "a working file"):
        skipped = [item for item in (samples, genes, tx2gene) if _is_path(item)]
        remote = len(sources) == 1 and s3_address(sources[0])
        files: list[Any] = [remote] if remote else expand(sources, stack, skipped)
        if names is not None and len(names) != len(files):
            raise InputError(f"{len(names)} samples are named, but there are {len(files)} files.")
        if remote:
            parsed = _open_remote_store(remote)
        elif len(files) > 1 or names is not None:
            parsed = per_sample.read_per_sample(files, names, request)
        else:
            parsed = _read_file(files[0], request, stack)
        if request.options:
            raise InputError(f"{listing(request.options)} does not apply to {files[0]}.")
        if transpose:
            _transpose(parsed)
        parsed.samples = parsed.samples.set_axis(request.renamed(parsed.samples.index))
        parsed.samples = sample_table.joined(parsed.samples, parsed.genes.index)
        parsed.genes = gene_table.joined(parsed.genes, parsed.samples.index)
        parsed.scale = scale or parsed.scale
        data = Dataset(parsed.matrix, parsed.samples, parsed.genes, scale=parsed.scale)
        if store is not None:
            parsed = write_store(parsed, store, overwrite)
        data.matrix = _lasting(parsed.matrix)
        data.lengths = parsed.lengths and _lasting(parsed.lengths)
    return data


def read_samples(
    path: PathLike, *, sheet: str | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read a sample table, or any small table: text, xlsx, Parquet, AnnData, a store or GEO.

    The first column that can be ids becomes the index. Padding is stripped, ids and zero-padded
    codes stay text, and a column becomes numeric only if all of it is. ``decimal`` settles
    numbers such as ``1,200``, if no other column does.

    Examples
    --------
    >>> _ = open("samples.csv", "w").write("id;dose;group\\n007;0,5;treated \\n012;1,25;control\\n")
    >>> read_samples("samples.csv").to_dict("index")
    {'007': {'dose': 0.5, 'group': 'treated'}, '012': {'dose': 1.25, 'group': 'control'}}
    """
    require_choice("decimal", decimal, [".", ",", None])
    if address := s3_address(path):
        return _open_remote_store(address).samples
    table, is_text = read_table(existing(path), sheet)
    if not is_text:
        return table
    return with_users_types(with_id_index(table), path, table.attrs["semicolons"], decimal)


class UserTable:
    """A table of the user's. One from a text file is matched as text, and only then typed."""

    def __init__(self, source: Any, kind: str, decimal: str | None = None) -> None:
        self.kind, self.source, self.decimal, self.is_text = kind, source, decimal, False
        self.frame = None if source is None or _is_path(source) else pd.DataFrame(source)
        if _is_path(source):
            self.frame, self.is_text = read_table(existing(source), None)

    def joined(self, own: pd.DataFrame, across: pd.Index) -> pd.DataFrame:
        """Its rows in the order of the matrix's own table, whose other columns follow."""
        if self.frame is None:
            return own
        table = align_table(self.frame, own.index, len(own), self.kind, across)
        if self.is_text:
            ids = own.index.tolist()
            keys = [str(name) for name, column in table.items() if column.tolist() == ids]
            if not keys:
                raise InputError(
                    f"{self.source} has no column with the {self.kind} names "
                    f"({listing(ids, 3)}). Add one, so that the rows cannot be mixed up."
                )
            table = table.drop(
                columns=[keys[0] and max(keys, key=is_id_heading), ""], errors="ignore"
            )
            table = with_users_types(
                table, self.source, self.frame.attrs["semicolons"], self.decimal
            )
        rest = {name: column.array for name, column in own.items() if name not in table}
        return pd.concat([table, pd.DataFrame(rest, table.index)], axis=1) if rest else table


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def named_sources(path: Any) -> tuple[list[str] | None, list[PathLike]]:
    names = None
    if isinstance(path, Mapping) or (
        isinstance(path, pd.Series) and own_ids(path.index) is not None
    ):
        names, path = [str(name) for name, _ in path.items()], [file for _, file in path.items()]
    sources = [path] if _is_path(path) or not isinstance(path, Iterable) else list(path)
    if not sources:
        raise InputError("There are no files to read: the list is empty.")
    if isinstance(path, pd.DataFrame) or not all(map(_is_path, sources)):
        raise InputError("fx.read takes paths. For data in memory, use fx.Dataset.")
    return names, sources


def _read_file(path: Path, request: Request, stack: ExitStack) -> Parsed:
    kind = kind_of(path)
    if kind == "parquet":
        return read_parquet(path, request)
    if kind == "zarr" and (stored := _open_store(path)) is not None:
        return stored
    if kind in ("zarr", "h5ad"):
        from fastexpr.io.h5ad import read_anndata

        parsed = read_anndata(stack.enter_context(seekable(path)), request)
        # A copy that was unpacked for it must last as long as the matrix is read from it.
        weakref.finalize(parsed.matrix, stack.pop_all().close)
        return parsed
    if kind == "xlsx":
        with open_sheet(path, request.take("sheet")) as text:
            request.decimal = request.decimal or "."
            return _read_text(text, None, request)
    with open_text(path) as text:
        return _read_text(text, path, request)


def _read_text(text: Text, path: Path | None, request: Request) -> Parsed:
    if gct.is_gct(text):
        return gct.read_gct(text, request)
    if geo.is_geo(text):
        return geo.read_geo(text, request)
    if path and miniml.is_miniml(text):
        return miniml.read_miniml(path, request)
    columns = read_header(
        text,
        samples=() if request.transpose else request.expected,
        annotation=request.annotation,
        decimal=request.decimal,
        delimiter=None if path else "\t",
    )
    if path and per_sample.program_of(text, columns):
        return per_sample.read_per_sample([path], None, request)
    if not columns.has_header:
        raise per_sample.no_header(text)
    blocks = checked(text.name, columns, read_rows(text, columns), request)
    return collect(text.name, columns, blocks, request)[0]


def _open_remote_store(address: str) -> Parsed:
    from fastexpr.store import is_store

    if not is_store(address) or (stored := _open_store(address)) is None:
        raise FileNotFoundError(
            f"There is no complete fastexpr store at {address}. Other formats must be downloaded "
            "first."
        )
    return stored


def _open_store(path: PathLike) -> Parsed | None:
    """Our own store, or None for other people's Zarr."""
    from fastexpr import store

    if not store.is_store(path) and store.is_foreign(path):
        return None
    stored = store.load(path)
    return Parsed(stored.matrix, stored.genes, stored.samples, stored.scale, stored.lengths)


def read_table(
    path: Path, sheet: str | None, *, amounts: bool = False
) -> tuple[pd.DataFrame, bool]:
    """A table, and whether it is still to be typed. ``amounts`` is that of ``read_cells``."""
    kind = kind_of(path)
    if kind == "parquet":
        return read_parquet_table(path), False
    if kind == "zarr" and (stored := _open_store(path)) is not None:
        return stored.samples, False
    if kind in ("zarr", "h5ad"):
        from fastexpr.io.h5ad import read_obs

        return read_obs(path), False
    if kind not in ("text", "xlsx"):
        with ExitStack() as stack:
            if len(files := expand([path], stack)) > 1:
                raise InputError(f"{path} holds several files, not one table.")
            return read_table(files[0], sheet, amounts=amounts)
    with open_sheet(path, sheet) if kind == "xlsx" else open_text(path) as text:
        if geo.is_geo(text):
            return geo.read_geo_samples(text), False
        if miniml.is_miniml(text):
            return miniml.read_miniml_samples(path), False
        return read_cells(text, "\t" if kind == "xlsx" else None, amounts=amounts), True


def _transpose(parsed: Parsed) -> None:
    if not isinstance(parsed.matrix, Spool) or parsed.lengths is not None:
        raise InputError("transpose applies only to tables; this format fixes its orientation.")
    parsed.matrix.transpose()
    parsed.genes, parsed.samples = parsed.samples, parsed.genes


def _lasting(matrix: engine.Matrix) -> engine.Matrix:
    """The matrix to hand over: what was spooled is joined in memory."""
    return engine.as_matrix(matrix.drain()) if isinstance(matrix, Spool) else matrix
