"""Pages as files. `test_pages.py` opens them in a browser."""

import subprocess
import sys
from pathlib import Path

import pytest

from btpinball import (
    CalmTrend,
    DataWarning,
    analyze_loss,
    evaluate_forecasts,
    run_backtest,
    write_report,
)
from btpinball.core.errors import OutputError
from support import generate_bars


@pytest.mark.slow
def test_users_text_is_never_markup(get_result, kind, tmp_path):
    html = Path(write_report(get_result(kind), tmp_path / "page.html")).read_text("utf-8")
    assert "<img src=x>" not in html
    assert "&lt;/script&gt;&lt;img src=x&gt;" in html


@pytest.mark.slow
def test_page_of_5000_bars_and_many_trades_is_under_3_megabytes(tmp_path):
    class FrequentTrader(CalmTrend):
        def next(self):
            (self.close if self.position else self.buy)()

    result = run_backtest(FrequentTrader, generate_bars(5_000) / 7)
    report = write_report(result, tmp_path / "page.html")
    assert report.path.stat().st_size < 3_000_000
    assert "This chart holds" not in report.html
    assert f"The first 1,500 of {len(result.trades):,} rows" in report.html


@pytest.mark.parametrize(
    ("freq", "expected"),
    [("h", "2020-01-07 15:00"), ("s", "2020-01-06 00:00:39"), ("250ms", "2020-01-06 00:00:09.750")],
)
@pytest.mark.slow
def test_times_are_local_and_as_precise_as_the_bars(tmp_path, freq, expected):
    analysis = analyze_loss(generate_bars(40, freq=freq).tz_localize("Asia/Tokyo"))
    html = write_report(analysis, tmp_path / "page.html").html
    assert f" to {expected} (Asia/Tokyo)</p>" in html
    assert f">{expected}</td>" in html


def test_failed_write_keeps_the_old_file(get_result, tmp_path, monkeypatch):
    def write_partially(path, text, encoding):
        path.write_bytes(text[:100].encode(encoding))
        raise OSError(28, "No space left on device")

    (path := tmp_path / "page.html").write_text("old")
    monkeypatch.setattr(Path, "write_text", write_partially)
    with pytest.raises(OutputError, match="No space left"):
        write_report(get_result("sweep"), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "message"), [("page.png", "must end in"), ("missing/page.html", "no directory")]
)
def test_invalid_path_is_refused(get_result, tmp_path, name, message):
    with pytest.raises(OutputError, match=message):
        write_report(get_result("sweep"), tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "expected"),
    [("write_report(result, 'a.html')", "['bokeh']"), ("plot(result, 'a.png')", "['matplotlib']")],
)
def test_each_format_imports_only_its_own_library(tmp_path, call, expected):
    script = (
        "import sys, btpinball\n"
        "result = btpinball.analyze_loss(btpinball.load_sample())\n"
        f"btpinball.{call}\n"
        "print(sorted({'bokeh', 'matplotlib'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", script]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert process.stdout.strip() == expected


@pytest.mark.slow
@pytest.mark.parametrize("function", [analyze_loss, evaluate_forecasts])
def test_a_page_has_the_warnings_of_the_call(function, tmp_path):
    bars = generate_bars(300)
    bars.iloc[:150, :4] *= 2
    with pytest.warns(DataWarning, match="2-for-1"):
        result = function(bars)
    write_report(result, tmp_path / "page.html")
    assert "2-for-1" in (tmp_path / "page.html").read_text()
