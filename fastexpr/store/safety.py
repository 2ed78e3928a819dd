"""Refuses outputs that would destroy something."""

from collections.abc import Iterable

from fastexpr.engine import Matrix
from fastexpr.errors import InputError, listing
from fastexpr.files import PathLike
from fastexpr.store.layout import is_store
from fastexpr.store.location import PARTS, ROOT_KEY, Location, source_of

# A store's own parts, and what Windows leaves in any folder.
_DISPOSABLE = (*PARTS, ROOT_KEY, "Thumbs.db", "desktop.ini")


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
    if not location.current().is_taken():
        return
    if not is_store(path):
        raise FileExistsError(
            f"{path} exists and is not a fastexpr store, so it is never replaced. "
            "Choose another path."
        )
    if not overwrite:
        raise FileExistsError(
            f"The store {path} already exists. Choose another path, remove it or, to import or "
            "write over it, pass overwrite=True."
        )
    if added := [name for name in location.current().names() if name not in _DISPOSABLE]:
        raise FileExistsError(
            f"The store {path} also holds {listing(added)}, which would be lost with it. "
            "Move that out, or choose another path."
        )
