"""Every key that tallytree writes to Redis, and how long it lives."""

QUEUES = "tallytree:queue"
"""Dramatiq's namespace."""
BROKERS = f"{QUEUES}:__heartbeats__"
"""Dramatiq's record of who has used its queues. Only its redelivery would read it, so we keep deleting it."""
ROSTER = "tallytree:workers"
"""A set of the ids of workers that may be alive."""
SPECS = "specs"
"""The field of a job's hash that describes its columns. Without it the job is over, and nothing may be added."""

BEAT_SECONDS = 0.5
ALIVE_SECONDS = 3
"""How long a worker or a service counts as alive after its last heartbeat."""
KEEP_SECONDS = 30
"""How long the roster, an inbox or a job outlives whoever renewed it."""


def heartbeat(worker: str) -> str:
    return f"tallytree:worker:{worker}"


def queue_name(worker: str) -> str:
    return f"worker-{worker}"


def queue(worker: str) -> str:
    return f"{QUEUES}:{queue_name(worker)}"


def queue_keys(worker: str) -> list[str]:
    """All that Dramatiq keeps for a worker's queue."""
    return [queue(worker), f"{queue(worker)}.msgs", f"{QUEUES}:__acks__.{worker}.{queue_name(worker)}"]


def presence(service: str) -> str:
    return f"tallytree:service:{service}"


def inbox(service: str) -> str:
    """A list of the reports that the service has yet to read."""
    return f"tallytree:inbox:{service}"


def job(service: str, name: str) -> str:
    """A hash of the binary values that a job's tasks read and write."""
    return f"tallytree:job:{service}:{name}"
