"""The strategy that `backtest` and `sweep` run: its options, its file and its errors."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
lazy import traceback
lazy from ast import literal_eval
lazy from importlib.util import module_from_spec, spec_from_file_location
lazy from pkgutil import resolve_name

import typer
from typer import Argument, Option
lazy import backtrader as bt

from btpinball.core.errors import BtpinballError, ParameterError
lazy from btpinball.analysis.results import AccountWarning
lazy from btpinball.analysis.simulation import check_parameter_names, get_strategy_defaults

SAMPLE_STRATEGIES = {
    "calm-trend": "btpinball.strategies.calm_trend:CalmTrend",
    "squeeze-breakout": "btpinball.strategies.squeeze_breakout:SqueezeBreakout",
    "miss-side": "btpinball.strategies.miss_side:MissSide",
    "risk-budget": "btpinball.strategies.risk_budget:RiskBudget",
}
STRATEGY_ERROR_STATUS = 1

Files = Annotated[
    list[Path] | None,
    Argument(
        help="A price file or a sample's name (goog, ibm). Several, or a directory: a portfolio.",
        show_default="goog",
    ),
]
StrategyName = Annotated[
    str,
    Option(metavar="NAME", help=f"Your own, as FILE.py:CLASS, or {', '.join(SAMPLE_STRATEGIES)}."),
]
Cash = Annotated[float, Option(help="Cash at the start.")]
Commission = Annotated[float, Option(help="A fraction of each order's value.")]


@dataclass(frozen=True)
class StrategySource:
    """A sample's name, or a user's file and the class's name in it (empty if it has only one)."""

    name: str
    path: Path | None = None

    @classmethod
    def parse_argument(cls, argument: str) -> StrategySource:
        for name, target in SAMPLE_STRATEGIES.items():
            if argument.lower().replace("_", "-") in (name, target.partition(":")[2].lower()):
                return cls(name)
        file, name = (argument, "") if argument.endswith(".py") else argument.rpartition(":")[::2]
        if not file.endswith(".py"):
            raise ParameterError(
                f"there is no strategy {argument!r}: choose from {', '.join(SAMPLE_STRATEGIES)}, "
                "or name your own as FILE.py:CLASS"
            )
        if not (path := Path(file).expanduser()).is_file():
            raise ParameterError(f"there is no strategy file {file}")
        return cls(name, path.resolve())

    @property
    def label(self) -> str:
        """The strategy's part of the default chart name."""
        return self.name if self.name or self.path is None else self.path.stem

    def load_class(self) -> type[bt.Strategy]:
        """Import the class. A user's file may import the modules beside it, as a script may."""
        if self.path is None:
            return resolve_name(SAMPLE_STRATEGIES[self.name])  # type: ignore[no-any-return]
        # The suffix keeps a file such as signal.py from replacing the module of that name.
        spec = spec_from_file_location(f"{self.path.stem.replace('.', '_')}_strategy", self.path)
        assert spec is not None and spec.loader is not None  # noqa: PT018
        module = sys.modules[spec.name] = module_from_spec(spec)
        sys.path.append(str(self.path.parent))
        spec.loader.exec_module(module)
        classes = {
            name: value
            for name, value in vars(module).items()
            if isinstance(value, type) and issubclass(value, bt.Strategy)
        }
        own_names = [name for name, value in classes.items() if value.__module__ == spec.name]
        name = own_names[0] if len(own_names) == 1 and not self.name else self.name
        if name not in classes:
            problem = f"has no strategy {name!r}" if name else "needs a class's name after a colon"
            raise ParameterError(
                f"{self.path.name} {problem}. Its subclasses of bt.Strategy are: "
                f"{', '.join(own_names) or 'none'}"
            )
        return classes[name]

    @contextmanager
    def supervise_run(self, *, json: bool) -> Iterator[None]:
        """Show the traceback of an error in a user's strategy, and keep its prints out of JSON."""
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings(action="ignore", category=AccountWarning))
            if json and self.path is not None:
                stack.enter_context(_redirect_stdout_to_stderr())
            try:
                yield
            except Exception as error:
                frame = error.__traceback__
                while frame and frame.tb_frame.f_code.co_filename != str(self.path):
                    frame = frame.tb_next
                if self.path is None or (frame is None and isinstance(error, BtpinballError)):
                    raise
                if frame is None and not isinstance(error, SyntaxError):
                    frame = error.__traceback__
                traceback.print_exception(type(error), error, frame)
                raise typer.Exit(STRATEGY_ERROR_STATUS) from None


@contextmanager
def _redirect_stdout_to_stderr() -> Iterator[None]:
    """Redirect the file descriptor too, since the workers inherit it."""
    saved_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved_descriptor, 1)
        os.close(saved_descriptor)


def parse_parameter_value(strategy: type[bt.Strategy], name: str, text: str) -> object:
    """Read `text` as the type of the parameter's default, or else as a Python literal or text."""
    check_parameter_names(strategy, [name])
    default, text = get_strategy_defaults(strategy)[name], text.strip()
    if isinstance(default, str):
        return text
    if isinstance(default, int | float) and not isinstance(default, bool):
        try:
            number = float(text)
        except ValueError:
            raise ParameterError(f"{name} must be a number, got {text!r}") from None
        return int(number) if number.is_integer() else number
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if isinstance(default, bool):
        raise ParameterError(f"{name} must be true or false, got {text!r}")
    try:
        return literal_eval(text)
    except ValueError, SyntaxError:
        return text
