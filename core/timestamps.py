"""Row labels of any dtype, interpreted as timestamps."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from btpinball.core.dates import is_time, parse_dates
from btpinball.core.time_of_day import encode_texts, parse_clocks, split_clocks
from btpinball.core.zones import ZoneError, localize_times, resolve_offsets

SAMPLE_SIZE = 100  # labels
MIN_NUMERIC_TIME = 18_000_101  # a date, and below any Unix time after July 1970


def parse_timestamps(labels: pd.Index) -> list[pd.DatetimeIndex]:
    """Return each valid interpretation of `labels` as times: several if they are ambiguous.

    >>> [f"{times[0]:%d %b}" for times in parse_timestamps(pd.Index(["01/02/2020"]))]
    ['01 Feb', '02 Jan']
    """
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.astype(labels.categories.dtype)
    if isinstance(labels, pd.DatetimeIndex):
        return [labels]
    if isinstance(labels, pd.PeriodIndex):
        return [labels.to_timestamp()]
    if labels.dtype.kind == "M":  # an Arrow date or timestamp
        return [pd.DatetimeIndex(labels)]
    inferred_type = infer_dtype(labels)
    if inferred_type in ("date", "datetime", "datetime64"):
        with suppress(ValueError):  # mixed UTC offsets are parsed as text
            return [pd.DatetimeIndex(labels)]
    elif inferred_type != "string":
        return []
    if not is_time(next((str(x) for x in labels[:SAMPLE_SIZE].dropna() if x != ""), "")):
        return []
    texts = labels.astype("str").str.strip()
    with suppress(ValueError):
        return [pd.to_datetime(texts, format="ISO8601")]
    with suppress(ZoneError):
        is_absent = texts.fillna("") == ""
        return [times for times in _parse_text(texts) if (times.isna() == is_absent).all()]
    return []


def _parse_text(texts: pd.Index) -> list[pd.DatetimeIndex]:
    """Return the distinct readings of `texts` as a file's times, with NaT for an invalid one."""
    dates, clocks = split_clocks(pa.chunked_array([pa.array(texts.fillna(""), pa.string())]))
    codes, distinct = encode_texts(dates)
    readings = {x.tobytes(): x for x in parse_dates(distinct, str(texts.name), None).values()}
    if clocks is None:
        clocks = pa.chunked_array([pa.repeat("", len(texts))])
    durations, zone_codes, zone_names = parse_clocks(clocks)
    interpretations = []
    for days in readings.values():
        local = days.astype("M8[us]")[codes] + durations
        if any(zone_names) and not np.isnat(local).all():
            times = localize_times(local, *resolve_offsets(local, zone_codes, zone_names))
        else:
            times = pd.DatetimeIndex(local)
        interpretations.append(times.rename(texts.name))
    return interpretations


def is_numeric_time(labels: pd.Index) -> bool:
    """Recognise numbers such as 20200102 or a Unix time."""
    return labels.dtype.kind in "iuf" and bool(len(labels) and labels.min() >= MIN_NUMERIC_TIME)


def estimate_orderings(labels: pd.Index) -> list[pd.Index]:
    """For labels that `parse_timestamps` rejects, return each plausible sequence of their times.

    Text is sampled, and invalid labels and zone names are ignored, so the result serves only to
    check the order of the rows.
    """
    if labels.dtype.kind == "m" or is_numeric_time(labels):
        return [labels]
    if labels.dtype.kind not in "OU" or labels.empty:
        return []
    sample = labels[:: len(labels) // SAMPLE_SIZE + 1].astype("str").str.strip()
    with suppress(ZoneError):
        orderings = _parse_text(sample.str.replace(r"(?<=\d) [A-Z]{3,5}$", "", regex=True))
        return [times for times in orderings if 2 * len(times.dropna()) > len(sample)]
    return []
