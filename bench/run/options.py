"""The released import path of this class."""

from bench.core.options import RunOptions as RunOptions
