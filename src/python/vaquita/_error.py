"""The one exception."""


class Error(RuntimeError):
    """A script has failed, or a value cannot cross. It shows with the line of script and a caret.

    `message` is the cause alone. `file`, `line` and `column` are None if no script is at fault.
    """

    __module__ = "vaquita"

    def __init__(
        self,
        report: str,
        message: str | None = None,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
    ) -> None:
        super().__init__(report.removeprefix("error: "))
        self.message = report if message is None else message
        self.file = file
        self.line = line
        self.column = column
