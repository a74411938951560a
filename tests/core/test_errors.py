import pickle

import pytest

from btpinball import BtpinballError, BtpinballWarning, DataError, DataWarning
from btpinball.core.errors import Message, Parameter, issue_warning


def test_an_error_keeps_its_parameters_through_nesting_and_pickling():
    hint = t"pass {Parameter('columns', {'close': ...})}"
    error = DataError(t"{'a.csv'!r} has {1234:,} rows: ", Message(t"{hint}"))
    error = pickle.loads(pickle.dumps(error))
    assert isinstance(error, BtpinballError)
    assert isinstance(error, ValueError)
    assert str(error) == "'a.csv' has 1,234 rows: pass columns={'close': ...}"
    assert error.message.render(lambda x: x.name.upper()) == "'a.csv' has 1,234 rows: pass COLUMNS"


def test_a_warning_points_at_the_callers_file():
    with pytest.warns(BtpinballWarning, match="dropped 2 rows") as records:
        issue_warning(DataWarning(t"dropped {2} rows"))
    assert issubclass(records[0].category, UserWarning)
    assert records[0].filename == __file__
