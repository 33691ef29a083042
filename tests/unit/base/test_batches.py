from threading import Event as Signal

import pytest

from airflow_windsock.base.batches import ahead


def test_the_next_item_is_made_while_the_caller_has_this_one():
    made = Signal()

    def items():
        yield []
        made.set()
        yield [1]

    reading = ahead(items())

    assert next(reading) == []
    assert made.wait(30)
    assert list(reading) == [[1]]


def test_an_error_comes_after_the_items_before_it():
    reading = ahead(1 / number for number in (1, 2, 0))

    assert [next(reading), next(reading)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(reading)
