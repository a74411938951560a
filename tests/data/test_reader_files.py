"""Encodings, archives, workbooks and Parquet files, whole, damaged or over a limit."""

import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from btpinball import load_sample, read_prices
from btpinball.core.errors import DataWarning, FileFormatError
from btpinball.data.parsing import files

BARS = load_sample("ibm")[:300]
CONTENT = BARS.to_csv().encode()


def compress_zip(content, names=("a.csv", "__MACOSX/._a.csv")):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


def compress_zstd(content):
    return zstd.compress(content, options={zstd.CompressionParameter.checksum_flag: 1})


COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, compress_zstd, compress_zip]


def assert_bars(path, expected=BARS, **options):
    pd.testing.assert_frame_equal(read_prices(path, **options), expected, check_exact=True)


def create_workbook(*rows):
    workbook = openpyxl.Workbook()
    for row in [["date", "open", "close"], [datetime(2024, 1, 12), 1, 2], *rows]:
        workbook.active.append(row)
    return workbook


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Datum,Eröffnung,Hoch,Tief,Schluss,Stück", "cp1252"),
        ("Fecha,Apertura,Máximo,Mínimo,Último,Vol.", "cp1252"),
        ("Data,Otwarcie,Najwyższy,Najniższy,Zamknięcie,Wolumen", "cp1250"),
        ("Дата,Откр.,Макс.,Мин.,Цена,Объём", "cp1251"),
        ("日期,开盘,最高,最低,收盘,成交量", "gbk"),
        *(
            ("日付,始値,高値,安値,終値,出来高", x)
            for x in ["cp932", "utf-8-sig", "utf-16", "utf-32"]
        ),
    ],
)
def test_encoding_is_detected(write_file, header, encoding):
    assert_bars(write_file(f"{header}\n{BARS.to_csv(header=False)}".encode(encoding)))


def test_encoding_option(write_file):
    path = write_file(
        f"日付,始値,高値,安値,終値,出来高\n{BARS.to_csv(header=False)}".encode("euc_jp")
    )
    assert_bars(path, encoding="euc_jp")
    with pytest.raises(FileFormatError, match="not utf-8 text.*encoding="):
        read_prices(path, encoding="utf-8")


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_archives(write_file, compress):
    archive = compress(CONTENT)
    assert_bars(write_file(archive))
    for damaged in [archive[: len(archive) // 2], archive[:200] + bytes(50) + archive[250:]]:
        with pytest.raises(FileFormatError, match="prices.csv: the archive is damaged"):
            read_prices(write_file(damaged))


def test_archive_of_several_files(write_file):
    with pytest.raises(FileFormatError, match="holds 2 files"):
        read_prices(write_file(compress_zip(CONTENT, ["a.csv", "b.csv"])))


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
def test_size_limit_applies_after_decompression(write_file, monkeypatch, compress):
    monkeypatch.setattr(files, "MAX_BYTES", len(CONTENT) - 1)
    with pytest.raises(FileFormatError, match="over the limit of 2 GiB"):
        read_prices(write_file(compress(CONTENT)))


@pytest.mark.slow
def test_compression_ratio_limit(write_file):
    with pytest.raises(FileFormatError, match="100 times its size"):
        read_prices(write_file(gzip.compress(b"2024-01-12,1\n" * 2**20) * 80))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PAR1", "invalid Parquet file"),
        (compress_zip(b"<", ["[Content_Types].xml"]), "invalid XLSX file"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "XLS workbook"),
        (b"\x00\x01\x02", "is binary"),
        (b"a," * 20_000 + b"a", "20,000 columns"),
        (
            b"date,close" + b",x" * 999 + b"\n2024-01-12" + b",1" * 1000 + b"\nx" * 300,
            "missing cells",
        ),
    ],
    ids=["parquet", "xlsx", "xls", "binary", "columns", "short rows"],
)
def test_unreadable_content(write_file, content, cause):
    with pytest.raises(FileFormatError, match=cause):
        read_prices(write_file(content))


def test_paths(write_file, tmp_path, monkeypatch):
    path = write_file(CONTENT)
    for variable in ["HOME", "USERPROFILE"]:
        monkeypatch.setenv(variable, str(tmp_path))
    assert_bars("~/prices.csv")
    for missing in [tmp_path / "missing.csv", path.as_uri()]:
        with pytest.raises(FileFormatError, match="no such file"):
            read_prices(missing)
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileFormatError, match="directory has no CSV"):
        read_prices(tmp_path / "empty")
    with pytest.raises(TypeError, match="path must"):
        read_prices(BARS)


def test_workbook_skips_other_sheets(tmp_path):
    mixed = BARS.astype(object)
    mixed.iloc[0, 3] = "100,25"
    with pd.ExcelWriter(path := tmp_path / "prices.xlsx") as writer:
        (BARS * 2).to_excel(writer, sheet_name="hidden")
        pd.DataFrame({"About": ["ACME"]}).to_excel(writer, sheet_name="notes")
        BARS["close"].rename("Dividend").to_excel(writer, sheet_name="dividends")
        mixed.to_excel(writer, sheet_name="daily", startrow=2, startcol=1)
        writer.book.active = 1
        writer.book["hidden"].sheet_state = "hidden"
    assert_bars(path)


def test_spreadsheet_error_is_missing_in_both_formats(tmp_path, write_file):
    create_workbook([datetime(2024, 1, 13), "#DIV/0!", 3]).save(tmp_path / "a.xlsx")
    text = write_file("date,open,close\n2024-01-12,1,2\n2024-01-13,#DIV/0!,3\n")
    for path in [tmp_path / "a.xlsx", text]:
        np.testing.assert_array_equal(read_prices(path), [[1, 2], [np.nan, 3]])


def test_formula_with_no_cached_value(tmp_path):
    create_workbook([datetime(2024, 1, 13), 1, "=B3*2"]).save(path := tmp_path / "a.xlsx")
    with pytest.raises(FileFormatError, match=r"line 3 has '=B3\*2'.*no cached value"):
        read_prices(path)
    create_workbook(["Total", "=SUM(B2:B2)", "=SUM(C2:C2)"]).save(path)
    with pytest.warns(DataWarning, match="dropped 1 row"):
        assert len(read_prices(path)) == 1


def test_serial_dates_use_the_epoch_of_the_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.epoch = datetime(1904, 1, 1)
    for row in [["date", "close"], [(datetime(2024, 1, 12) - workbook.epoch).days, 1.5]]:
        workbook.active.append(row)
    workbook.save(path := tmp_path / "a.xlsx")
    assert read_prices(path).index.tolist() == [pd.Timestamp("2024-01-12")]


def test_stray_cell_at_the_end_of_the_grid(tmp_path):
    (workbook := create_workbook()).active["XFD1048576"] = "x"
    workbook.save(path := tmp_path / "a.xlsx")
    assert read_prices(path).to_numpy().tolist() == [[1, 2]]


def test_parquet_keeps_the_zone_of_intraday_bars(tmp_path):
    BARS.tz_localize("Asia/Tokyo").to_parquet(path := tmp_path / "prices.parquet")
    assert_bars(path)
    intraday = BARS.shift(freq="9h").tz_localize("Asia/Tokyo")
    intraday.to_parquet(path)
    assert_bars(path, intraday)
