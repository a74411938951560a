"""Column names map to the same roles in files and frames."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from btpinball.core.columns import find_column, find_numeric_column, match_roles, normalize_name
from btpinball.core.errors import DataError, ParameterError
from btpinball.core.synonyms import SYNONYMS

HEADERS = [
    "Time,Open,High,Low,Latest,Volume",
    "Date ,Open Price,High Price,Low Price,Last Traded Price,Total Traded Quantity",
    "timestamp,1. open,High (USD),Low Price, Close/Last ,Vol.",
    "Time (EST),Open (USD),High [EUR],Low (€),Close (Rs.),Volume",
    "TradDt,OpnPric,HghPric,LwPric,ClsPric,TtlTradgVol",
    "Datum,Eröffnung,Hoch,Tief,Schlusskurs,Volumen",
    "Date,Ouv.,Plus Haut,Plus Bas,Clôture,Vol.",
    "Fecha,Apertura,Máximo,Mínimo,Último,Vol.",
    "DATA,ABERTURA,MÁXIMA,MINIMA,FECHAMENTO,VOLUME",
    "Data,Apertura,Massimo,Minimo,Chiusura,Volume",
    "Data,Otwarcie,Najwyższy,Najnizszy,Zamknięcie,Wolumen",
    "Дата,Откр.,Макс.,Мин.,Цена,Объём",
    "日期,开盘价,最高价,最低价,收盘价(元),成交量(手)",
    "日付,始値,高値,安値,終値,出来高",
]


@pytest.mark.parametrize("header", HEADERS)
def test_names_in_each_language(header):
    roles = ["date", "open", "high", "low", "close", "volume"]
    assert match_roles(header.split(",")) == {role: [index] for index, role in enumerate(roles)}


def test_no_synonym_has_two_roles():
    counts = Counter(
        key
        for role, synonyms in SYNONYMS.items()
        if role != "time"
        for key in {normalize_name(synonym) for synonym in synonyms.split()}
    )
    assert [key for key, count in counts.items() if count > 1] == []


@pytest.mark.parametrize(
    ("names", "close"),
    [
        (["Price", "Last", "Close"], [2]),
        (["Adj Close", "y"], [0]),
        (["ds", "target"], [1]),
        (["ds", "y", "h"], [1]),
        (["Actual", "Last"], [0]),
        (["y", "low", "high"], [0]),
        (["Target", "Price"], [1]),
        (["Price", "Close (LSTM)", "Close (WMT)"], [0]),
        (["Close +/-", "Last"], [1]),
        (["Open", "Adj Close"], None),
        (["Prev. Close", "close_time"], None),
    ],
)
def test_close_preference(names, close):
    assert match_roles(names).get("close") == close


def test_find_column_accepts_the_original_name():
    frame = pd.DataFrame({"close": [1.0], "Region": ["EU"], "q05": [np.nan]})
    frame.attrs["source_names"] = {"Schluss": "close"}
    assert find_numeric_column(frame, "SCHLUSS") == "close"
    assert find_column(frame, " region") == "Region"
    with pytest.raises(ParameterError, match="no column 'q95': choose from 'close', 'Region'"):
        find_column(frame, "q95")
    with pytest.raises(DataError, match="'Region' holds text"):
        find_numeric_column(frame, "Region")
    with pytest.raises(DataError, match="'q05' is empty"):
        find_numeric_column(frame, "q05")


def test_min_and_max_are_prices_only_beside_an_open():
    assert match_roles(["date", "close", "min", "max"]) == {"date": [0], "close": [1]}
    assert match_roles(["Abertura", "Último", "Mín", "Máx"])["low"] == [2]
