"""Splits work into batches. Python has `itertools.batched` only from 3.12."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes the next item in a thread while the caller works on this one. No item may be None."""
    with ThreadPoolExecutor(max_workers=1) as thread:
        item = next(items, None)
        while item is not None:
            coming = thread.submit(next, items, None)
            yield item
            item = coming.result()
