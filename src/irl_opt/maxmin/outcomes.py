"""How a policy's episodes end, and how long they take."""

from typing import Any

import numpy as np

from irl_opt.core.numbers import FloatArray
from irl_opt.mdp.model import Model


def describe_episodes(model: Model, occupancy: FloatArray) -> dict[str, Any]:
    return {}
