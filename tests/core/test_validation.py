import numpy as np
import pytest

from btpinball import pinball_loss, rolling_quantile_loss, rolling_rank
from btpinball.core.validation import check_band, check_fraction, check_names
from support import generate_bars


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"length": 0}, ValueError, "length must be a positive whole number, got 0"),
        ({"length": 2.5}, ValueError, "got 2.5"),
        ({"length": np.inf}, ValueError, "got inf"),
        ({"length": "14"}, TypeError, "length must be a number, got '14'"),
        ({"length": True}, TypeError, "got True"),
        ({"quantile": 90}, ValueError, r"from 0 to 1, got 90: did you mean 0\.9\?"),
        ({"quantile": 1.5}, ValueError, r"did you mean 0\.015"),
        ({"quantile": 100}, ValueError, "got 100$"),
        ({"quantile": -0.1}, ValueError, "got -0.1$"),
        ({"quantile": np.nan}, ValueError, "got nan$"),
        ({"relative": "no"}, TypeError, "relative must be True or False"),
        ({"missing": "drop"}, ValueError, 'missing must be "zero" or "skip"'),
    ],
)
def test_bad_parameters(params, error, message):
    with pytest.raises(error, match=message):
        rolling_quantile_loss([1], [1], **params)


def test_every_function_checks():
    with pytest.raises(ValueError, match="quantile"):
        pinball_loss(1, 1, 2)
    with pytest.raises(ValueError, match="history"):
        rolling_rank([1], 0)


def test_numpy_numbers_and_whole_floats_pass():
    for length in (np.int64(1), 1.0):
        line = rolling_quantile_loss([3], [1], length, np.float32(0.5), relative=np.False_)
        assert line.tolist() == [1]


@pytest.mark.parametrize("end", [0, 1])
def test_the_ends_of_a_fraction(end):
    assert check_fraction("q", end) == end
    with pytest.raises(ValueError, match=f"above 0 and below 1, got {end}$"):
        check_fraction("q", end, inclusive=False)


def test_a_band_holds_the_median():
    assert check_band(0, 0.5) == (0, 0.5, 0.5)
    assert check_band(0.5, 1) == (0.5, 0.5, 1)
    for lower, upper in [(0.8, 0.2), (0.6, 0.9), (0.1, 0.4), (0.5, 0.5)]:
        with pytest.raises(ValueError, match="either side of 0.5"):
            check_band(lower, upper)


@pytest.mark.parametrize(
    ("name", "hint"),
    [("period", " Did you mean length=?"), ("quantil", " Did you mean quantile=?"), ("z", "")],
)
def test_misspelt_names(name, hint):
    with pytest.raises(TypeError) as caught:
        check_names("Study", ["length", name], ["quantile", "length"])
    assert str(caught.value) == f"Study has no parameter {name!r}.{hint} It takes quantile, length"


@pytest.mark.parametrize(
    "function",
    [
        lambda closes: rolling_quantile_loss(100, closes),
        rolling_rank,
    ],
)
def test_newest_first_is_refused_where_a_figure_looks_back(function):
    closes = generate_bars().close[::-1]
    with pytest.raises(ValueError, match="oldest first"):
        function(closes)
