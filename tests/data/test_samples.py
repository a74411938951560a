import pytest

from btpinball import load_sample


def test_samples_are_loaded_by_name():
    assert load_sample().iloc[0].tolist() == [100.01, 104.06, 95.96, 100.335, 44659000]
    assert len(load_sample("IBM")) == 3270
    with pytest.raises(ValueError, match="goog, ibm"):
        load_sample("aapl")
