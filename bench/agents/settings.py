"""The released import path of this class."""

from bench.core.options import ModelOptions as ModelOptions
