"""A flag by which another thread ends a merge, which within the limits can take an hour."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_schemas.errors import TrainingCanceled

Halt: TypeAlias = NDArray[np.bool_]
"""One cell. Once it is set, kernels leave their long loops, and what they have found is worthless."""


def new_halt() -> Halt:
    return np.zeros(1, np.bool_)


def check_halt(halt: Halt | None) -> None:
    if halt is not None and halt[0]:
        raise TrainingCanceled("The training was canceled.")
