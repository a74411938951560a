import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from btpinball import pinball_loss, rolling_quantile_loss, rolling_rank
from btpinball.core.errors import DataError
from btpinball.core.frames import MultipleSeriesError, TimeOrderError, convert_to_pandas
from support import assert_close, generate_bars

BARS = generate_bars(30)[["open", "close"]]
BARS.iloc[:2, 0] = np.nan

ROLLING_FUNCTIONS = {
    "rolling_quantile_loss": lambda values: rolling_quantile_loss(values, 100, 5),
    "rolling_rank": lambda values: rolling_rank(values, 5),
}
FUNCTIONS = ROLLING_FUNCTIONS | {"pinball_loss": lambda values: pinball_loss(100, values)}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
each_rolling_function = pytest.mark.parametrize(
    "function", ROLLING_FUNCTIONS.values(), ids=ROLLING_FUNCTIONS
)


@each_function
@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.array,
        lambda column: pa.chunked_array([column[:7], column[7:]]),
        lambda column: column.astype("Float64"),
        lambda column: column.astype("double[pyarrow]"),
    ],
)
def test_a_column_keeps_its_type(function, convert):
    original = convert(BARS.open)
    result = function(original)
    assert type(result) is type(original)
    assert_close(convert_to_pandas(result), function(BARS.open.to_numpy()))


@each_function
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.table,
        pa.record_batch,
    ],
)
def test_a_frame_keeps_its_type_and_its_date_column(function, convert):
    original = convert(BARS.reset_index())
    result = function(original)
    assert type(result) is type(original)
    pd.testing.assert_frame_equal(convert_to_pandas(result), function(BARS).reset_index())


def test_missing_results_are_null_in_polars_and_arrow():
    assert rolling_rank(pl.Series([1, 2, None]), 2).to_list() == [None, 0.75, None]
    assert rolling_rank(pa.array([1, 2, None]), 2).to_pylist() == [None, 0.75, None]


def test_libraries_can_be_mixed_unless_their_dates_differ():
    expected = pinball_loss(BARS.close, BARS.open)
    pd.testing.assert_series_equal(pinball_loss(BARS.close, pl.from_pandas(BARS.open)), expected)
    earlier, later = (pl.from_pandas(bars.reset_index()) for bars in (BARS[1:], BARS[:-1]))
    with pytest.raises(DataError, match="different indexes"):
        pinball_loss(earlier, later)


@each_function
def test_memory_layout_and_dtype_do_not_change_the_result(function):
    table = np.arange(60).reshape(20, 3) % 7
    expected = np.transpose([function(column.tolist()) for column in table.T])
    for variant in (
        table,
        np.asfortranarray(table, float),
        table.astype(">f8"),
        table.astype("f4"),
    ):
        assert_close(function(variant), expected)
        assert_close(function(variant[:, 1]), expected[:, 1])


@each_function
@pytest.mark.parametrize("shape", [(0,), (0, 2), (3, 0)])
def test_empty_input_gives_an_empty_result(function, shape):
    assert function(np.empty(shape)).shape == shape


@each_rolling_function
@pytest.mark.parametrize(
    "values",
    [
        BARS.close[::-1],
        BARS.close.set_axis(BARS.index.astype(str))[::-1],
        BARS[::-1].reset_index(),
        pa.table(BARS[::-1]),
    ],
)
def test_newest_first_rows_are_rejected(function, values):
    with pytest.raises(TimeOrderError):
        function(values)


@each_rolling_function
@pytest.mark.parametrize(
    "values",
    [
        pd.concat([BARS.close, BARS.open]).sort_index(),
        pd.concat({"A": BARS.close[:15], "B": BARS.close[15:]}),
        pl.from_pandas(BARS.assign(symbol=["A", "B"] * 15)),
        BARS.close.set_axis(["A", "B"] * 15),
        pd.concat([BARS.close.reset_index(drop=True)] * 2),
    ],
    ids=["repeated times", "symbol level", "symbol column", "interleaved labels", "stacked"],
)
def test_several_series_in_the_rows_are_rejected(function, values):
    with pytest.raises(MultipleSeriesError):
        function(values)


def test_pinball_loss_reads_no_earlier_bar_so_accepts_any_row_order():
    stacked = pd.concat([BARS.close, BARS.open])[::-1]
    assert_close(pinball_loss(stacked, 100), (stacked - 100).abs() / 2)
