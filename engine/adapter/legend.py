"""The legend of a study in a chart."""

from math import isnan
from numbers import Real

from btpinball.engine.feed.aliases import Indicator

# These are named, and only where they differ from their default.
KEYWORD_PARAMETERS = ("horizon",)


def format_parameters(study: Indicator) -> list[str]:
    """Return the numeric parameters, then any other that differs from its default."""
    defaults = dict(study.params._getitems())
    numbers, keywords = [], []
    for name, value in study.p._getkwargs().items():
        if isinstance(value, Real) and not (isinstance(value, bool) or name in KEYWORD_PARAMETERS):
            numbers.append(f"{float(value):.10g}")
        elif value != defaults[name]:
            keywords.append(name if value is True else f"{name}={value}")
    return numbers + keywords


def label_last_values(study: Indicator) -> None:
    """Put each line's last value in its name. backtrader's two decimals hide a loss of 0.0003."""
    study.plotinfo.plotlinevalues = False
    for name, line in zip(study.lines.getlinealiases(), study.lines, strict=True):
        style = getattr(study.plotlines, name)
        style._plotvaluetag = False
        style._name = f"{name} {line[0]:.5g}" if len(line) and not isnan(line[0]) else name
