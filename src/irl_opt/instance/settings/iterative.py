"""Settings of the methods that play for a number of rounds."""

from pydantic import PositiveInt

from irl_opt.instance.fields import Section


class IterativeSettings(Section):
    """Settings of the methods that play for a number of rounds."""

    rounds: PositiveInt | None = None
    """The most rounds to run. Each method has its own default."""
