"""Runs a Python candidate as a script, in the warm interpreter."""

import runpy
import sys


def run(program: str) -> None:
    sys.argv = [program]
    try:
        runpy.run_path(program, run_name="__main__")
    except SystemExit as exit:
        if exit.code:
            raise
