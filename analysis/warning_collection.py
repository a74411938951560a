"""The warnings of a call, collected so that its result can carry them."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

from btpinball.core.errors import BtpinballWarning, issue_warning


class WarningCollector:
    """A context that lists each distinct `BtpinballWarning`, and may issue them again on exit."""

    def __init__(self, *, reissue: bool) -> None:
        self._reissue = reissue
        self._collected: list[BtpinballWarning] = []
        self._texts: set[str] = set()
        self._saved_state = warnings.catch_warnings(action="always", category=BtpinballWarning)

    def __enter__(self) -> list[BtpinballWarning]:
        self._saved_state.__enter__()
        self._show_other, warnings.showwarning = warnings.showwarning, self._show_warning
        return self._collected

    def __exit__(self, error_class: Any, *details: Any) -> None:
        self._saved_state.__exit__(error_class, *details)  # This restores `showwarning` too.
        if self._reissue and error_class is None:
            for warning in self._collected:
                issue_warning(warning)

    def _show_warning(self, message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        if not isinstance(message, BtpinballWarning):
            self._show_other(message, *arguments, **keywords)
        elif str(message) not in self._texts:
            self._texts.add(str(message))
            self._collected.append(message)


def attach_warnings[**P, Result](function: Callable[P, Result]) -> Callable[P, Result]:
    """Make `function` store the warnings that it issues in its result's `warnings`."""

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> Result:
        with WarningCollector(reissue=True) as issued:
            result = function(*args, **kwargs)
        # The result may be a frozen dataclass.
        object.__setattr__(result, "warnings", tuple(warning.message for warning in issued))
        return result

    return call_function
