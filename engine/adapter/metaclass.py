"""The construction of a study: its inputs by keyword, and the order of its setup."""

import backtrader as bt

from btpinball.engine.feed.aliases import Indicator, Input

LATE_PARAMETERS_HINT = (
    "after its lines are set up: declare `params` on the class, or pass them to the constructor"
)

type Construction = tuple[Indicator, tuple[Input, ...], dict[str, Input]]


class StudyType(bt.MetaIndicator):
    """Accepts inputs by position or keyword. backtrader looks for lines by position only."""

    def donew(cls, *args: Input, **kwargs: Input) -> Construction:
        keywords = {name: kwargs.pop(name) for name in cls.inputs if name in kwargs}
        keywords = {name: value for name, value in keywords.items() if value is not None}
        if len(args) > len(cls.inputs):
            raise TypeError(
                f"{cls.__name__} takes only {' and '.join(cls.inputs)} by position: "
                f"pass parameters by name ({', '.join(cls.params._getkeys())})"
            )
        lines = [value for value in (*args, *keywords.values()) if isinstance(value, bt.LineRoot)]
        study, _, unknown = super().donew(*lines, **kwargs)
        study._arguments = (args, keywords)
        study.explicit_params = set(kwargs)
        return study, (), unknown

    def doprenew(cls, *args: Input, **kwargs: Input) -> Construction:
        if bt.metabase.findowner(None, bt.LineIterator) is None:
            raise TypeError(
                f"create {cls.__name__} in a strategy's __init__, or pass the class itself to "
                "cerebro.addindicator"
            )
        return super().doprenew(*args, **kwargs)  # type: ignore[no-any-return]

    def dopreinit(cls, study: Indicator, *args: Input, **kwargs: Input) -> Construction:
        result: Construction = super().dopreinit(study, *args, **kwargs)
        study._connect_sources()
        study._initial_params = study.p._getkwargs()
        return result

    def dopostinit(cls, study: Indicator, *args: Input, **kwargs: Input) -> Construction:
        if study.p._getkwargs() != study._initial_params:
            raise TypeError(f"{cls.__name__} changes self.p in __init__, {LATE_PARAMETERS_HINT}")
        study._downstream = study.getindicators()[len(study._upstream) :]
        return super().dopostinit(study, *args, **kwargs)  # type: ignore[no-any-return]
