"""Settings of Ng-Russell, apprenticeship and LPAL."""

from irl_opt.instance.fields import Section


class MarginSettings(Section):
    """Settings of Ng-Russell, apprenticeship and LPAL."""
