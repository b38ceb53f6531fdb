"""An open interpreter for DolphinDB script, in this process.

>>> import vaquita
>>> vaquita.Session().run("add", 1, 2)
3
"""

from . import _native
from ._error import Error
from ._native import ArrowTable
from ._session import Session

__all__ = ["ArrowTable", "Error", "Session"]
__version__: str = _native.VERSION


def load_ipython_extension(shell: object) -> None:
    """Adds the `%%dos` magic. IPython calls this for `%load_ext vaquita`."""
    from ._notebook import register

    register(shell)
