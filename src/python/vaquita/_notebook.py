"""The `%%dos` magic."""

from __future__ import annotations

from typing import Any

from IPython.core.error import UsageError
from IPython.display import publish_display_data

from ._error import Error
from ._session import Session


def register(shell: Any) -> None:
    own = Session()

    def dos(line: str, cell: str) -> None:
        """Runs a cell of DolphinDB script in the notebook's own session, or with `%%dos NAME`, in that `Session`."""
        name = line.strip()
        session = shell.user_ns.get(name) if name else own
        if not isinstance(session, Session):
            raise UsageError(f"%%dos takes the name of a vaquita.Session, and '{name}' is not one")
        try:
            # The mark makes the line after the magic's count as the second, as the notebook numbers it.
            session._run_cell(f"line://2\n{cell}", publish_display_data)
        except Error as error:
            # IPython shows this in place of a traceback through the magic.
            lines = f"error: {error}".splitlines()
            vars(error)["_render_traceback_"] = lambda: lines
            raise

    shell.register_magic_function(dos, "cell")
