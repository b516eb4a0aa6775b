"""Queries and folders of files, read through their own libraries' streams of Arrow batches."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

lazy import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.dataset as ds

from fastlogit.common import listing, repeated
from fastlogit.data.table import Table

_ROWS = 2**17

# From a table that has only names, to those that are needed, or None for all of them.
type Needs = Callable[[Table], Iterable[str] | None]


def tables_of(source: Any, needs: Needs) -> Callable[[], Iterator[Table]]:
    """Each table has every name, which a formula may mention, and only the needed columns."""
    names, read = opened(source)
    if shared := repeated(names):
        raise ValueError(f"column names must be unique, but {listing(shared)} is repeated")
    needed = needs(schema := Table.of_columns(names, {}, 0))
    needed = names if needed is None else list(dict.fromkeys(needed)) or names[:1]
    for name in needed:
        schema.require(name)
    return lambda: (Table.of(batch).among(names) for batch in _one_ahead(iter(read(needed))))


def opened(source: Any) -> tuple[list[str], Callable[[list[str]], Iterable[Any]]]:
    """Its columns' names, and a function that streams some of them."""
    if hasattr(type(source), "collect_batches"):  # polars. It would take some names for patterns.
        names = source.collect_schema().names()
        return names, lambda needed: source.select(
            pl.nth(list(map(names.index, needed)))
        ).collect_batches(chunk_size=_ROWS)
    if hasattr(type(source), "to_arrow_reader"):  # DuckDB

        def read(needed: list[str]) -> Any:
            quoted = ('"' + name.replace('"', '""') + '"' for name in needed)
            reader = source.project(", ".join(quoted)).to_arrow_reader(_ROWS)
            schema = pa.schema(map(_ordered, reader.schema))
            return reader if schema == reader.schema else reader.cast(schema)

        return source.columns, read
    # With its threads or its buffer, pyarrow would read far ahead and hold it all in memory.
    options = {"batch_size": _ROWS, "batch_readahead": 1, "fragment_readahead": 1}
    if isinstance(getattr(source, "format", None), ds.ParquetFileFormat):
        options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(pre_buffer=False)
    return source.schema.names, partial(source.to_batches, use_threads=False, **options)


def _one_ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """The next batch is read while this one is in use."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _ordered(field: Any) -> Any:
    """An ENUM has an order, which DuckDB does not tell Arrow."""
    if not pa.types.is_dictionary(kind := field.type):
        return field
    return field.with_type(pa.dictionary(kind.index_type, kind.value_type, ordered=True))
