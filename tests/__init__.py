import os

from tests.parallel import ParallelSuite


def load_tests(loader, tests, pattern):
    """`python -m unittest discover` comes here. Tests that are named on the command line run in one process."""
    return ParallelSuite(loader.discover(os.path.dirname(__file__), pattern or "test*.py"))
