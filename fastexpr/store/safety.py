"""Refuses outputs that would destroy something."""

from collections.abc import Iterable

from fastexpr.engine import Matrix
from fastexpr.errors import InputError
from fastexpr.files import PathLike
from fastexpr.store.layout import check_replaceable, is_store
from fastexpr.store.location import Location, source_of


def check_output(
    path: PathLike | None, overwrite: bool = False, inputs: Iterable[Matrix | PathLike | None] = ()
) -> None:
    """Refuse a store path that is an input, cannot be written, or may not be replaced."""
    if path is None:
        return
    location = Location.of(path)
    for source in filter(None, map(source_of, inputs)):
        if source.holds(location) or (location.holds(source) and is_store(path)):
            raise InputError(f"Cannot write {path}: it would change the input, {source}.")
    location.check_writable()
    check_replaceable(path, overwrite)
