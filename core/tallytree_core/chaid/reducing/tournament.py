"""A knock-out tournament of groups, which the least number wins.

A ticket is a number whose last bits are a group's name, so a match is one comparison with no branch.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.kernel import inlined

Tournament: TypeAlias = NDArray[np.float64]
"""Match m is between the winners of 2 m and 2 m + 1. The final is 1, and the groups' own tickets are the last half."""

_NAME = 0xFFFF


@inlined
def ticket(number: float, group: int) -> float:
    """`number`, which is finite, to 11 digits. Of equal ones that are not negative, the first group's is the least."""
    number += 1e-300  # A library may have told the processor to take anything smaller for 0.
    return np.int64((np.float64(number).view(np.int64) + _NAME // 2) & ~_NAME | group).view(np.float64)


@inlined
def holder(ticket: float) -> int:
    return int(np.float64(ticket).view(np.int64) & _NAME)


@inlined
def clear(room: Tournament, groups: int) -> int:
    """Start a tournament with no tickets in `room`, and give its length."""
    matches = 2
    while matches < 2 * groups:
        matches *= 2
    for match in range(matches):
        room[match] = np.inf
    return matches


@inlined
def enter(tournament: Tournament, group: int, ticket: float) -> None:
    """Replace the ticket of `group`, and play its matches again. Infinity takes it out."""
    match = np.uint32(len(tournament) // 2 + group)
    tournament[match] = ticket
    while match > 1:
        rival = tournament[np.uint32(match ^ 1)]
        ticket, match = (rival if rival < ticket else ticket), np.uint32(match >> 1)
        tournament[match] = ticket
