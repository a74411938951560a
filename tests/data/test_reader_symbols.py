"""Several symbols in one file or directory are read apart, and never as one series."""

import numpy as np
import pandas as pd
import pytest

from btpinball import load_sample, read_prices, read_symbols
from btpinball.core.errors import (
    DataError,
    DataWarning,
    FileFormatError,
    MultipleSeriesError,
    ParameterError,
)
from btpinball.core.read_options import Options
from btpinball.data.prices import iterate_prices, open_table
from btpinball.data.sources import find_only_source

# LOW is also a name. The symbols overlap in only some of their dates.
FRAMES = {"BRK.B": load_sample("goog")[:30], "LOW": load_sample("ibm")["2004-08-02":][:30]}
WIDE = pd.concat(FRAMES, axis=1, names=["Ticker", "Price"], sort=True)
LONG = pd.concat(FRAMES, names=["Symbol"])


def read_table(path, **options):
    return find_only_source(path, Options(keep_text=True, **options)).read()


def read_rows(path, **options):
    return open_table(path, **options).build_frame()


def flatten_names(template):
    return WIDE.set_axis([template.format(*name) for name in WIDE], axis=1)


def assert_symbols(path, expected=FRAMES):
    frames = read_symbols(path)
    assert sorted(frames) == sorted(expected)
    for symbol, bars in expected.items():
        pd.testing.assert_frame_equal(frames[symbol], bars, check_freq=False)
        chosen = read_prices(path, symbol=symbol.lower())
        pd.testing.assert_frame_equal(chosen, bars, check_freq=False)
    with pytest.raises(MultipleSeriesError, match="2 symbols.*symbol="):
        read_prices(path)


TABLES = {
    "long": LONG,
    "long by date": LONG.sort_index(level="date"),
    "long with no name": LONG.rename_axis([None, "date"]),
    "dates before symbols": LONG.swaplevel().sort_index(),
    "ticker first": WIDE,
    "dates in a column": WIDE.reset_index(),
    "parentheses": flatten_names("{1} ({0})"),
    "field first": WIDE.swaplevel(axis=1).sort_index(axis=1),
    "unnamed levels": WIDE.rename_axis(columns=[None, None]),
    "other level names": WIDE.rename_axis(columns=["Company", "Field"]).swaplevel(axis=1),
    "prefix": flatten_names("{0}.{1}"),
    "suffix": flatten_names("{1}_{0}"),
    "tuples": flatten_names("('{1}', '{0}')"),
}


@pytest.mark.parametrize(
    "method", ["to_csv", pytest.param("to_excel", marks=pytest.mark.slow), "to_parquet"]
)
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_layouts(tmp_path, table, method):
    getattr(table, method)(path := tmp_path / "prices.xlsx")  # the content gives the format
    assert_symbols(path)


def test_one_close_column_for_each_symbol(tmp_path):
    WIDE.xs("close", axis=1, level=1).to_csv(path := tmp_path / "closes.csv")
    assert_symbols(path, {symbol: bars[["close"]] for symbol, bars in FRAMES.items()})


@pytest.mark.parametrize(
    "header",
    [
        "Date,C,V,T,O",
        "Date,AAPL,NAV,MSFT,Y",
        "Date,XOM,H,L,C",
        ",AAPL,T,LOW,OPEN",
        "Date,7203,6758,Y,SYM",
        "date,ko,c,f,ge",
        ",0,1,2,3",
    ],
)
def test_tickers_that_are_also_names(write_file, header):
    frames = read_symbols(write_file(f"{header}\n2024-01-12,0.5,1.5,2.5,3.5\n"))
    assert list(frames) == header.split(",")[1:]
    assert [bars.iloc[0].to_dict() for bars in frames.values()] == [
        {"close": close} for close in [0.5, 1.5, 2.5, 3.5]
    ]


@pytest.mark.parametrize("names", ["Apple,Target,Walmart", "Acilis,Kapanis,Hacim", "C,O,V"])
def test_names_that_may_not_be_symbols_need_an_option(write_file, names):
    path = write_file(f"Date,{names}\n2024-01-12,0.5,1.5,2.5\n")
    with pytest.raises(FileFormatError, match="no close among.*columns={'symbol': 'header'}"):
        read_symbols(path)
    assert list(read_symbols(path, columns={"symbol": "header"})) == names.split(",")
    assert read_prices(path, symbol=names.split(",")[1]).iloc[0].to_dict() == {"close": 1.5}


@pytest.mark.parametrize("names", [["ACILIS", "YUKSEK", "DUSUK", "KAPANIS", "HACIM"], ["OP", "HI"]])
def test_unknown_price_names_in_capitals_are_not_symbols(write_file, names):
    bars = FRAMES["LOW"].iloc[:, : len(names)].set_axis(names, axis=1)
    with pytest.raises(FileFormatError, match="look like the prices of one symbol"):
        read_symbols(write_file(bars.to_csv()))


@pytest.mark.parametrize(
    ("name", "labels"), [("Stage 1", ["TRAIN", "TEST"]), ("Exchange", ["NYSE", "NASDAQ"])]
)
def test_blocks_of_labels_are_one_series(write_file, name, labels):
    bars = FRAMES["LOW"].assign(**{name: np.repeat(labels, 15)})
    assert len(read_prices(write_file(bars.to_csv()))) == 30


def test_named_close_takes_no_other_ticker_for_a_price(write_file):
    path = write_file("Date,AAPL,O,LOW,V\n2024-01-12,0.5,1.5,2.5,3.5\n")
    assert list(read_prices(path, columns={"close": "AAPL"})) == ["close", "O", "LOW", "V"]
    assert list(read_table(path, actual="AAPL")) == ["AAPL", "O", "LOW", "V"]


def test_symbol_with_no_prices_is_omitted(write_file):
    with pytest.warns(DataWarning, match="symbols with no prices: 'CYP'"):
        assert list(read_symbols(write_file("Date,USD,CYP\n2024-01-12,1.5,N/A\n"))) == ["USD"]


def test_blocks_side_by_side(tmp_path):
    blocks = pd.concat({x: bars.reset_index() for x, bars in FRAMES.items()}, axis=1)
    blocks.to_csv(path := tmp_path / "blocks.csv", index=False)
    assert_symbols(path)


@pytest.mark.parametrize(
    "names",
    [
        ["Date", "{}"],
        ["Date", "{} Close"],
        ["Date_{}", "Close_{}"],
        ["", "{}"],
    ],
)
@pytest.mark.parametrize("step", [1, -1], ids=["dates first", "dates last"])
def test_each_block_of_closes_keeps_its_own_dates(tmp_path, names, step):
    blocks = [
        bars["close"].reset_index().set_axis([x.format(symbol) for x in names], axis=1)
        for symbol, bars in FRAMES.items()
    ]
    table = pd.concat([block.iloc[:, ::step] for block in blocks], axis=1)
    table.to_csv(path := tmp_path / "blocks.csv", index=False)
    assert_symbols(path, {symbol: bars[["close"]] for symbol, bars in FRAMES.items()})


def test_volume_with_no_symbol_is_given_to_none(write_file):
    path = write_file("Date,Volume,AAA Close,BBB Close\n2024-01-12,100,1.5,2.5\n")
    assert read_prices(path, symbol="BBB").iloc[0].to_dict() == {"close": 2.5}


def test_prices_under_a_synonym_of_symbol_are_not_symbols(write_file):
    path = write_file("Date,Stock,Bond\n2024-01-12,10.5,20.5\n2024-01-15,11.5,21.5\n")
    assert read_prices(path, symbol="Stock")["close"].tolist() == [10.5, 11.5]
    assert read_rows(path)["Stock"].tolist() == [10.5, 11.5]


def test_renamed_symbol_can_be_read_as_one_series(write_file):
    path = write_file("date,ticker,close\n2022-06-08,FB,196\n2022-06-09,META,184\n")
    with pytest.raises(MultipleSeriesError, match="columns={'symbol': 'none'}"):
        read_prices(path)
    assert read_table(path, columns={"symbol": "none"}).to_dict("list") == {"close": [196, 184]}


def test_joined_files_are_read_only_if_they_continue_one_table(write_file):
    first, second = FRAMES["LOW"][:15], FRAMES["LOW"][15:]
    with pytest.warns(DataWarning, match="dropped 1 row"):
        assert len(read_prices(write_file(first.to_csv() + second.to_csv()))) == 30
    with pytest.raises(FileFormatError, match="line 17 starts a second table, whose prices"):
        read_prices(write_file(first.to_csv() + (second * 2).to_csv()))
    with pytest.raises(FileFormatError, match="line 17 starts a second table, with other"):
        read_prices(write_file(first.to_csv() + second.iloc[:, ::-1].to_csv()))
    downloads = (
        pd.concat({symbol: bars}, axis=1, names=["Ticker", "Price"]).swaplevel(axis=1).to_csv()
        for symbol, bars in [("AAA", first), ("BBB", second)]
    )
    with pytest.raises(FileFormatError, match="line 20 starts a second table, with other"):
        read_prices(write_file("".join(downloads)))


def test_reused_ticker_is_not_spliced(write_file):
    path = write_file("date,ticker,permno,close\n2009-06-01,GM,1,2.5\n2010-11-18,GM,2,2.6\n")
    with pytest.raises(FileFormatError, match="'1', '2' under 'permno'"):
        read_symbols(path)
    assert list(read_symbols(path, columns={"symbol": "permno"})) == ["1", "2"]
    assert len(read_prices(path, columns={"symbol": "ticker"})) == 2


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("ticker", "CPK,CPK,CpK,CpK", {"CPK": 2, "CpK": 2}),
        ("ticker", "A,,,B", {"A": 3, "B": 1}),
        ("unique_id", "1.1,1.10,1.10,2", {"1.1": 1, "1.10": 2, "2": 1}),
        ("ticker", "A,A,,", None),
        ("ticker", ",,A,B", None),
    ],
)
def test_symbol_cells_are_taken_as_written(write_file, name, cells, expected):
    rows = (f"2024-01-1{day},{cell},1.5\n" for day, cell in enumerate(cells.split(",")))
    path = write_file(f"date,{name},close\n{''.join(rows)}")
    if expected is None:
        with pytest.raises(FileFormatError, match="has no symbol under 'ticker'"):
            read_symbols(path)
    else:
        assert {symbol: len(bars) for symbol, bars in read_symbols(path).items()} == expected


def test_long_file_with_no_header(tmp_path):
    LONG.to_csv(path := tmp_path / "long.csv", header=False)
    assert_symbols(path)


def test_one_sheet_for_each_symbol(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as workbook:
        for symbol, bars in FRAMES.items():
            bars.to_excel(workbook, sheet_name=symbol)
    assert_symbols(path)


@pytest.mark.parametrize(
    ("name", "symbols", "scale"),
    [
        ("Papier", ["Acme Corp", "Beta Inc"], 5),
        ("Papier", ["AA", "BB"], 1),
        ("stock_id", ["007", "12"], 5),
    ],
)
def test_symbols_under_an_unknown_name_are_never_spliced(tmp_path, name, symbols, scale):
    bars = load_sample("ibm")[:40]
    frames = dict(zip(symbols, [bars[:20], bars[20:] * scale], strict=True))
    pd.concat(frames, names=[name]).to_csv(path := tmp_path / "long.csv")
    with pytest.raises(FileFormatError, match=f"columns={{'symbol': '{name}'}}"):
        read_symbols(path)
    assert list(read_symbols(path, columns={"symbol": name})) == symbols
    assert len(read_prices(path, columns={"symbol": "none"})) == 40


def test_segment_labels_are_not_symbols(tmp_path):
    bars = load_sample("ibm")[:200]
    bars["split"] = np.repeat(["train", "test"], 100)
    bars["move"] = np.where(bars["close"].diff().abs() > 5, "JUMP", "CALM")
    bars.to_csv(path := tmp_path / "segments.csv")
    assert read_table(path)["move"].tolist() == bars["move"].tolist()


def test_named_close_does_not_mix_symbols(tmp_path):
    TABLES["field first"].to_csv(path := tmp_path / "wide.csv")
    with pytest.raises(MultipleSeriesError):
        read_prices(path, columns={"close": "close.1"})
    bars = read_prices(path, symbol="LOW", columns={"close": "open"})
    assert bars["close"].tolist() == FRAMES["LOW"]["open"].tolist()
    assert bars["volume"].tolist() == FRAMES["LOW"]["volume"].tolist()


def test_repeated_names_with_no_symbols_are_refused(write_file):
    path = write_file("date,close,close,volume,volume\n2024-01-12,1,2,30,40\n")
    with pytest.raises(FileFormatError, match="'close', 'close.1' hold different values"):
        read_prices(path)
    with pytest.raises(FileFormatError, match="'volume', 'volume.1' hold different values"):
        read_prices(path, columns={"close": "close.1"})
    bars = read_prices(path, columns={"close": "close.1", "volume": "volume.1"})
    assert bars[["close", "volume"]].to_numpy().tolist() == [[2, 40]]


def test_directory(tmp_path):
    FRAMES["BRK.B"].to_csv(tmp_path / "BRK.B.csv.gz")
    FRAMES["LOW"].to_parquet(tmp_path / "LOW.parquet")
    for name in ["README.txt", ".hidden.csv", "chart.png"]:
        (tmp_path / name).write_text("not prices")
    assert_symbols(tmp_path)


def test_one_invalid_symbol_does_not_stop_the_rest(tmp_path, write_file):
    write_file("date,symbol,close\n2024-01-12,A,oops\n2024-01-12,B,1\n", "long.csv")
    write_file("", "C.csv")
    write_file("date,close\n2024-01-12,1\n", "B.csv")
    is_error = {x: isinstance(result, DataError) for x, result in iterate_prices(tmp_path)}
    assert is_error == {"B": False, "C": True, "A": True, "B (long.csv)": True}
    with pytest.raises(FileFormatError, match="C.csv: the file is empty"):
        read_symbols(tmp_path)


def test_unknown_symbol_lists_the_choices(tmp_path):
    LONG.to_csv(path := tmp_path / "long.csv")
    for read in [read_prices, read_symbols, read_rows]:
        with pytest.raises(ParameterError, match="no symbol 'IBM': choose from 'BRK.B', 'LOW'"):
            read(path, symbol="IBM")


def test_single_symbol_is_named_by_its_file_unless_stated(write_file):
    assert list(read_symbols(write_file("date,value\n2024-01-12,1\n"))) == ["prices"]
    assert list(read_symbols(write_file("date,DGS10\n2024-01-12,1\n"))) == ["DGS10"]
    assert list(read_symbols(write_file("date,ticker,close\n2024-01-12,NA,1\n"))) == ["NA"]


@pytest.mark.parametrize("method", ["to_csv", "to_parquet"])
def test_rows_keep_their_order_and_names(tmp_path, method):
    table = pd.DataFrame(
        {
            "unique_id": ["002", "001", "002"],
            "ds": pd.to_datetime(["2024-01-13", "2024-01-12", "2024-01-12"]),
            "cutoff": pd.to_datetime(["2024-01-11"] * 3),
            "step": [2, 1, 1],
            "region": ["EU", None, "NA"],
            "M-lo-90": [1.5, np.nan, 0.25],
        }
    )
    getattr(table, method)(path := tmp_path / "cv", index=False)
    pd.testing.assert_frame_equal(read_rows(path), table)
    assert read_rows(path, symbol="002")["step"].tolist() == [2, 1]


def test_rows_need_no_dates(write_file):
    rows = read_rows(write_file("unique_id;ds;y;q05\na;1;1,5;1\n\na;2;2,5;\n"))
    assert rows["ds"].tolist() == [1, 2]
    assert rows["y"].tolist() == [1.5, 2.5]
    assert read_rows(write_file("sales,p10\n3,1\n4,2\n")).to_numpy().tolist() == [[3, 1], [4, 2]]
