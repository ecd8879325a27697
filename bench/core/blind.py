"""What calibration learns for the blind run of one check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Coverage = Literal["secret", "guessable", "not covered"]


@dataclass(frozen=True)
class BlindKey:
    """Hidden data, but for `coverage` and `why`. A key that is not covered is empty."""

    coverage: Coverage
    why: str
    files: Mapping[str, str] = field(default_factory=dict)  # the blinded tests, by their path in the workspace
    comparisons: Mapping[str, str] = field(default_factory=dict)  # of each site whose expected values are hidden
    # By test and site: the expected value of each hit, or else True for each time that the site must hold
    tests: Mapping[str, Mapping[str, list[Any]]] = field(default_factory=dict)
    # By test and site: the checksum and the files of the code that asserts there, which cannot be rewritten
    helpers: Mapping[str, Mapping[str, list[Any]]] = field(default_factory=dict)
    lax: tuple[str, ...] = ()  # the sites at which the reference has an operand that equals anything
