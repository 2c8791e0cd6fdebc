"""Settings of MaxEnt, GAIL, cloning and scores."""

from irl_opt.instance.fields import Section


class StatisticalSettings(Section):
    """Settings of MaxEnt, GAIL, cloning and scores."""
