"""The command ``pyg-jp``: parse, call, print.

Importing torch takes seconds, so commands import it, and pandas, only once they run.
"""

from pyg_jp.cli.app import main

__all__ = ["main"]
