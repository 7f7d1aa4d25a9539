"""The connection to Redis, and Dramatiq's queues on it: one for each worker."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from dramatiq import Consumer, Message, MessageProxy
from dramatiq.brokers.redis import RedisBroker
from dramatiq.errors import DecodeError
from redis import Redis, RedisError

from tallytree_schemas.errors import InvalidRequest
from tallytree_workers.cluster import keys
from tallytree_workers.cluster.messages import Order

ACTOR = "perform"
RETRY_SECONDS = 0.2

_BLOCK_SECONDS = 1
_FETCH_AT_ONCE = 64
_UNPIPED = 2


def connect(url: str) -> Redis:
    """A client, which connects on first use. Errors never repeat the URL, since it may hold a password."""
    try:
        client: Redis = Redis.from_url(url, socket_read_size=1 << 18, protocol=2, max_connections=10_000)
        # An unknown option in the URL is only noticed when a connection is built.
        client.connection_pool.make_connection()
    except (ValueError, TypeError, RedisError):
        raise InvalidRequest(
            "redis_url: write it as redis://:PASSWORD@HOST:PORT/DB, or rediss://... for TLS, "
            "with any signs in the password percent-encoded.",
            field="redis_url",
        ) from None
    return client


class Broker(RedisBroker):
    """Dramatiq's Redis broker, with consumers that block where its own poll.

    Its redelivery is off: it would return a dead worker's tasks to that worker's queue. Leases do that job.
    """

    def __init__(self, client: Redis, name: str) -> None:
        super().__init__(client=client, namespace=keys.QUEUES, middleware=[], maintenance_chance=0)  # type: ignore[no-untyped-call]
        self.broker_id = name
        self.in_hand: set[str] = set()
        """The orders that have been taken from the queue and not yet acknowledged."""

    def declare_queue(self, queue_name: str) -> None:
        """Nothing is ever delayed, so the queue has no delay queue beside it."""
        self.queues.add(queue_name)

    def consume(self, queue_name: str, prefetch: int = 1, timeout: int = 5000) -> Consumer:
        return _BlockingConsumer(self, queue_name)

    def send(self, worker: str, order: Order) -> None:
        self.enqueue(Message(keys.queue_name(worker), ACTOR, (order.model_dump_json(),), {}, {}, order.id))

    def send_all(self, orders: Sequence[tuple[str, Order]]) -> None:
        """A round trip for each of a thousand workers would take longer than their tasks, so many share one."""
        # The first never goes in a pipeline, since Dramatiq asks Redis for a limit when it is first used.
        for worker, order in orders[:_UNPIPED]:
            self.send(worker, order)
        if orders[_UNPIPED:]:
            piped = Broker(pipe := self.client.pipeline(transaction=False), self.broker_id)
            for worker, order in orders[_UNPIPED:]:
                piped.send(worker, order)
            pipe.execute()


class _BlockingConsumer(Consumer):
    """Takes each message the moment it arrives. Polling would add 5 to 10 ms to every stage of a training."""

    def __init__(self, broker: Broker, queue: str) -> None:
        self._broker = broker
        self._queue = queue
        self._fetched: deque[bytes | None] = deque()
        self._untidy = False

    def __next__(self) -> MessageProxy | None:
        try:
            if not self._fetched:
                self._fetch()
            if self._fetched and (data := self._fetched.popleft()):
                message = Message.decode(data).copy(queue_name=self._queue)
                self._broker.in_hand.add(message.message_id)
                return MessageProxy(message)
        except (RedisError, DecodeError):
            self._untidy = True
            time.sleep(RETRY_SECONDS)
        return None

    def _fetch(self) -> None:
        if self._untidy:
            # A lost reply leaves messages that nobody will acknowledge. Whatever matters among them is sent again.
            self._broker.flush(self._queue)
            self._untidy = False
        queue = keys.queue(self._broker.broker_id)
        # Rotating a list takes nothing from it, but waits until it has something. BLMOVE would need Redis 6.2.
        if self._broker.client.brpoplpush(queue, queue, _BLOCK_SECONDS):
            self._fetched.extend(self._broker.do_fetch(self._queue, _FETCH_AT_ONCE))

    def ack(self, message: MessageProxy) -> None:
        self._broker.in_hand.discard(message.message_id)
        try:
            self._broker.do_ack(self._queue, message.options["redis_message_id"])
        except RedisError:
            self._untidy = True

    nack = ack

    def requeue(self, messages: object) -> None:
        """A worker that leaves takes its queue with it."""
        with suppress(RedisError):
            self._broker.flush(self._queue)
