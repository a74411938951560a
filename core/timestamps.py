import pandas as pd


def parse_timestamps(labels: pd.Index) -> list[pd.DatetimeIndex]:
    return [labels] if isinstance(labels, pd.DatetimeIndex) else []
