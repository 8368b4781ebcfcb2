"""run.py BUILD [unittest's arguments]: tests the programs in a build folder."""

import sys
import unittest
from pathlib import Path

import harness

if __name__ == "__main__":
    harness.build = Path(sys.argv.pop(1)).resolve()
    unittest.main(module=None, verbosity=2)
