"""What `backtest` and `sweep` share: the strategy, its parameters and its costs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any
lazy from ast import literal_eval
lazy from pkgutil import resolve_name

from typer import Argument, Option
lazy import backtrader as bt

from btpinball.cli.options import End, Start
from btpinball.cli.user_code import (
    CodeReference,
    import_file,
    parse_code_reference,
    redirect_stdout_to_stderr,
    report_user_exceptions,
)
from btpinball.core.errors import ParameterError
lazy from btpinball.analysis.parameters import check_parameter_names, get_strategy_defaults
lazy from btpinball.cli.paths import resolve_input_path
lazy from btpinball.reporting.terminal import show_progress

SAMPLE_STRATEGIES = {
    "calm-trend": "CalmTrend",
    "squeeze-breakout": "SqueezeBreakout",
    "miss-side": "MissSide",
    "risk-budget": "RiskBudget",
}

Files = Annotated[
    list[Path] | None,
    Argument(
        help="Price files, a directory, or a sample: goog or ibm. Several symbols are a portfolio.",
        show_default="goog",
    ),
]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The strategy to run, and the conditions of every run."""

    strategy: Annotated[
        str,
        Option(metavar="NAME", help=f"FILE.py:CLASS, or one of {', '.join(SAMPLE_STRATEGIES)}."),
    ] = "calm-trend"
    setup: Annotated[
        str | None,
        Option(
            metavar="FILE.py:FUNCTION",
            help="A function that is given each run's cerebro, to add a sizer, costs and so on.",
        ),
    ] = None
    cash: Annotated[float, Option(help="Cash at the start.")] = 100_000
    commission: Annotated[float, Option(help="A fraction of each order's value.")] = 0.001
    slippage: Annotated[float, Option(help="A fraction of each fill's price.")] = 0.0
    benchmark: Annotated[
        Path | None, Option(metavar="FILE", help="Other prices to buy and hold, for comparison.")
    ] = None
    start: Start = None
    end: End = None

    @cached_property
    def strategy_reference(self) -> CodeReference | None:
        """The user's file and class, or None if `strategy` is not a file."""
        return parse_code_reference(self.strategy)

    @cached_property
    def setup_reference(self) -> CodeReference | None:
        if self.setup is None:
            return None
        if (reference := parse_code_reference(self.setup)) is None or not reference.name:
            raise ParameterError(f"--setup takes FILE.py:FUNCTION, got {self.setup!r}")
        return reference

    @property
    def user_paths(self) -> list[Path]:
        return [x.path for x in (self.strategy_reference, self.setup_reference) if x is not None]

    @property
    def benchmark_paths(self) -> list[Path]:
        return [] if self.benchmark is None else [resolve_input_path(self.benchmark)]

    @property
    def label(self) -> str:
        """The strategy's part of the default chart name."""
        if (reference := self.strategy_reference) is None:
            return _find_sample_name(self.strategy)
        return reference.name or reference.path.stem

    def load_strategy(self) -> type[bt.Strategy]:
        if self.strategy_reference is not None:
            return _import_strategy(self.strategy_reference)
        class_name = SAMPLE_STRATEGIES[_find_sample_name(self.strategy)]
        return resolve_name(f"btpinball:{class_name}")  # type: ignore[no-any-return]

    @contextmanager
    def prepare_run(self, task: str, *, json: bool) -> Iterator[dict[str, Any]]:
        """Yield a runner's keyword arguments, and report the exceptions of the user's code."""
        with ExitStack() as stack:
            if json and self.user_paths:  # What the user's code prints must not enter the JSON.
                stack.enter_context(redirect_stdout_to_stderr())
            stack.enter_context(report_user_exceptions(self.user_paths))
            yield {
                "setup": self.setup_reference and _import_setup(self.setup_reference),
                "cash": self.cash,
                "commission": self.commission,
                "slippage": self.slippage,
                "benchmark": self.benchmark_paths or None,
                "start": self.start,
                "end": self.end,
                "progress": stack.enter_context(show_progress(task)),
            }


def _find_sample_name(argument: str) -> str:
    for name, class_name in SAMPLE_STRATEGIES.items():
        if argument.lower().replace("_", "-") in (name, class_name.lower()):
            return name
    raise ParameterError(
        f"there is no strategy {argument!r}: choose from {', '.join(SAMPLE_STRATEGIES)}, "
        "or name your own as FILE.py:CLASS"
    )


def _import_strategy(reference: CodeReference) -> type[bt.Strategy]:
    """Return the named class or, with no name, the only strategy that the file defines."""
    module = import_file(reference.path)
    classes = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, bt.Strategy)
    }
    own_names = [name for name, value in classes.items() if value.__module__ == module.__name__]
    name = reference.name or (own_names[0] if len(own_names) == 1 else "")
    if name not in classes:
        problem = f"has no strategy {name!r}" if name else "needs a class's name after a colon"
        raise ParameterError(
            f"{reference.path.name} {problem}. Its subclasses of bt.Strategy are: "
            f"{', '.join(own_names) or 'none'}"
        )
    return classes[name]


def _import_setup(reference: CodeReference) -> Callable[[bt.Cerebro], object]:
    function = getattr(import_file(reference.path), reference.name, None)
    if not callable(function):
        raise ParameterError(f"{reference.path.name} has no function {reference.name!r}")
    return function  # type: ignore[no-any-return]


def parse_parameter_value(strategy: type[bt.Strategy], name: str, text: str) -> object:
    """Read `text` as the type of the parameter's default, or else as a Python literal or text."""
    check_parameter_names(strategy, [name])
    default, text = get_strategy_defaults(strategy).get(name), text.strip()
    if isinstance(default, str):
        return text
    if isinstance(default, int | float) and not isinstance(default, bool):
        with suppress(ValueError):
            return int(text)  # A float would round an integer above 2**53.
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
