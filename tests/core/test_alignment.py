import numpy as np

from btpinball.core.alignment import join_as_of


def test_each_time_takes_the_latest_value_at_or_before_it():
    joined = join_as_of(np.array([10.0, 20, 30]), np.array([1.0, 3, 3]), np.arange(5.0))
    np.testing.assert_array_equal(joined, [np.nan, 10, 10, 30, 30])
