import errno
import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numba.core import caching

from btpinball.scoring.bands import RollingQuantiles
from btpinball.scoring.coverage import RollingCoverage
from btpinball.scoring.kernels import bands, compilation, loss, means, rank
from btpinball.scoring.kernels.compilation import compile_kernel
from btpinball.scoring.loss import RollingLoss, compute_bar_losses
from btpinball.scoring.means import RollingMean
from btpinball.scoring.rank import RollingRank

each_calculation = pytest.mark.parametrize(
    ("create", "input_count"),
    [
        (lambda: RollingLoss(5, 0.3, True, "skip"), 2),
        (lambda: RollingCoverage(5, 0.3), 2),
        (lambda: RollingMean(5), 1),
        (lambda: RollingRank(5), 1),
        (lambda: RollingQuantiles(5, [0.2, 1]), 1),
    ],
)


def add_one(value):
    return value + 1


def count_cache_hits():
    kernel = compile_kernel(add_one)
    assert kernel(1) == 2
    return kernel.stats.cache_hits.total()


def run_script(script):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


@each_calculation
@pytest.mark.parametrize("pickled_bar", [0, 3, 10])
def test_a_calculation_continues_after_pickling(create, input_count, pickled_bar):
    rows = np.random.default_rng(0).random((20, input_count))
    calculation, stepped = create(), []
    for bar, row in enumerate(rows.tolist()):
        if bar == pickled_bar:
            calculation = pickle.loads(pickle.dumps(calculation))
        stepped.append(calculation.step(True, *row))
    np.testing.assert_array_equal(np.transpose(stepped), calculation.whole(*rows.T))


@each_calculation
def test_each_kernel_is_compiled_for_one_signature(create, input_count):
    read_only = np.arange(20.0)
    read_only.flags.writeable = False
    for values in (np.arange(20.0), np.arange(40.0)[::2], np.arange(20), read_only):
        create().whole(*[values] * input_count)
        compute_bar_losses(values, values, 1, np.True_)
        step = create().step
        for value in values:
            step(True, *[value] * input_count)
    for module in (bands, loss, means, rank):
        for name, kernel in vars(module).items():
            assert len(getattr(kernel, "signatures", ())) <= 1, name


def test_a_kernel_runs_where_no_cache_directory_is_writable(monkeypatch):
    def raise_permission_error(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", raise_permission_error)
    kernel = compile_kernel(add_one)
    assert kernel(1) == 2
    assert kernel.stats.cache_path is None


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
@pytest.mark.parametrize("kept_size", [0, 40])
@pytest.mark.slow
def test_a_damaged_cache_file_is_replaced(monkeypatch, tmp_path, suffix, kept_size):
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    count_cache_hits()
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:kept_size])
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_a_kernel_runs_when_the_disk_is_full(monkeypatch, tmp_path):
    def raise_os_error(cache_file, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", raise_os_error)
    assert [count_cache_hits(), count_cache_hits()] == [0, 0]


@pytest.mark.slow
def test_a_change_to_any_kernel_source_invalidates_the_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]
    monkeypatch.setattr(compilation, "_hash_kernel_sources", lambda: b"changed")
    assert count_cache_hits() == 0


@pytest.mark.slow
def test_a_cached_kernel_loads_without_the_compiler():
    script = """
        import sys, btpinball
        print(btpinball.rolling_quantile_loss([3, 5], 1, 2)[-1], "numba.np.linalg" in sys.modules)
    """
    run_script(script)
    assert run_script(script) == ["1.5", "False"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
@pytest.mark.slow
def test_kernels_run_in_forked_workers():
    script = """
        import multiprocessing, btpinball

        def compute_last_rank(value):
            return btpinball.rolling_rank(btpinball.pinball_loss([2, value], 0), 2)[-1]

        btpinball.pinball_loss(1, 2)  # Workers inherit this kernel, and load the rank's themselves.
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map(compute_last_rank, [1, 3]))
    """
    assert run_script(script) == ["0.25", "0.75"]
