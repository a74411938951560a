"""Warnings and errors on stderr, with their Python parameters spelled as a command's flags."""

from collections.abc import Mapping

from typer.core import TyperCommand

from btpinball.core.errors import BtpinballWarning, Message, Parameter
lazy from btpinball.reporting.terminal import print_message


class MessageLog:
    """Prints the messages of one run of `command`, and keeps its warnings for the report."""

    def __init__(self, command: object) -> None:
        parameters = command.params if isinstance(command, TyperCommand) else []
        self._options = {x.name: x for x in parameters if x.opts[0].startswith("-")}
        self.warnings: dict[str, Message] = {}

    def format_parameter(self, parameter: Parameter) -> str:
        """Spell `parameter` as the option that has its Python name, if the command has one."""
        if (option := self._options.get(parameter.name)) is None:
            return str(parameter)
        flag = option.opts[0]
        match parameter.value:
            case False if option.secondary_opts:
                return option.secondary_opts[0]
            case None | True:
                return flag
            case Mapping() as items if all(isinstance(key, float) for key in items):
                return " ".join(
                    f"{flag} {'COLUMN' if column is ... else column}={quantile:g}"
                    for quantile, column in items.items()
                )
            case Mapping() as items:
                return " ".join(
                    f"{flag} {key}={'NAME' if value is ... else value}"
                    for key, value in items.items()
                )
            case list() as names:
                return f"{flag} {','.join('NAME' if x is ... else str(x) for x in names) or 'none'}"
            case value:
                return flag if value is ... else f"{flag} {value}"

    def format_message(self, message: Message) -> str:
        return message.render(self.format_parameter)

    def print_warning(self, warning: Warning | Message | str, *_: object) -> None:
        """Print each distinct warning once. This also replaces `warnings.showwarning`."""
        if isinstance(warning, Warning):
            warning = warning.message if isinstance(warning, BtpinballWarning) else str(warning)
        if (text := str(warning)) not in self.warnings:
            self.warnings[text] = Message(warning)
            print_message(f"note: {self.format_message(Message(warning))}", stderr=True)

    def print_error(self, message: Message) -> None:
        print_message(f"error: {self.format_message(message)}", stderr=True)
