"""The daily bars that ship with the package. README.md beside this file has their credit."""

from pathlib import Path

lazy import pandas as pd

from btpinball.core.errors import ParameterError
lazy from btpinball.data.reader import read_prices

SAMPLE_NAMES = ("goog", "ibm")


def get_sample_path(name: str) -> Path:
    """Return the path of a sample's CSV file.

    Parameters
    ----------
    name
        "goog" or "ibm".

    Returns
    -------
    Path
        A file inside the installed package.

    Raises
    ------
    ParameterError
        If there is no such sample.

    Examples
    --------
    >>> get_sample_path("ibm").name
    'ibm.csv'
    """
    if str(name).lower() not in SAMPLE_NAMES:
        raise ParameterError(f"there is no sample {name!r}: choose from {', '.join(SAMPLE_NAMES)}")
    return Path(__file__).with_name(f"{name.lower()}.csv")


def load_sample(name: str = "goog") -> pd.DataFrame:
    """Load the daily bars of a sample.

    Parameters
    ----------
    name
        "goog" (2004 to 2013) or "ibm" (2000 to 2013).

    Returns
    -------
    DataFrame
        Open, high, low, close and volume, indexed by date.

    Raises
    ------
    ParameterError
        If there is no such sample.

    Examples
    --------
    >>> load_sample("ibm").shape
    (3270, 5)
    """
    return read_prices(get_sample_path(name))
