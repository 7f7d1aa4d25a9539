"""`tallytree worker`: a process that takes tasks from its queue in Redis, and keeps saying that it is alive."""

import signal
import socket
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress

import dramatiq
from redis import AuthenticationError, Redis, RedisError

from tallytree_schemas.errors import InvalidRequest, TallytreeError, Unauthorized
from tallytree_workers.cluster import keys
from tallytree_workers.cluster.broker import ACTOR, Broker, connect
from tallytree_workers.cluster.messages import RELEASE, Heartbeat
from tallytree_workers.cluster.performer import Performer
from tallytree_workers.cluster.shards import Fetched, Shards, SharedDisk
from tallytree_workers.open_files import allow_open_files
from tallytree_workers.settings import WorkerSettings
from tallytree_workers.sites.source import Source, open_sources, site_name
from tallytree_workers.warm_up import load_kernels

_LEAVE_MILLISECONDS = 2000


def run_worker(settings: WorkerSettings, say: Callable[[str], None]) -> None:
    """Work until SIGINT or SIGTERM. `say` hears of each change in what the worker can do."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        _prepare(settings, say).work(say)


def _prepare(settings: WorkerSettings, say: Callable[[str], None]) -> "_Worker":
    redis = connect(settings.redis_url.get_secret_value())
    shards = None if settings.source else _shards(settings)
    _check_access(settings, redis, shards)
    allow_open_files()
    site = site_name(settings) if settings.source else None
    sources = open_sources(settings)
    for name, source in sources.items():
        for guess in source.guesses:
            say(guess)
        say(f"Site {site!r} holds {source.rows:,} rows of {name!r}, and shares {', '.join(map(repr, source.shared))}.")
    say("Loading the kernels. The first time, they are compiled, which can take a minute.")
    load_kernels()
    return _Worker(redis, settings.threads, shards, site, sources)


def _shards(settings: WorkerSettings) -> Shards:
    if settings.service_url is None:
        return SharedDisk(settings.data_dir)
    key = settings.api_key.get_secret_value() if settings.api_key else None
    return Fetched(settings.service_url, key, settings.cache_dir, settings.cache_size)


def _check_access(settings: WorkerSettings, redis: Redis, shards: Shards | None) -> None:
    """Refuse what waiting will not cure. A Redis or a service that is merely down may yet come up."""
    try:
        if settings.cache_dir:
            settings.cache_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        redis.ping()
        if shards:
            shards.owner()
    except OSError as error:
        raise InvalidRequest(f"cache_dir: {error.strerror}.", field="cache_dir") from None
    except AuthenticationError:
        raise Unauthorized("Redis refuses this worker. Check the password in its URL.") from None
    except Unauthorized:
        raise
    except (RedisError, TallytreeError):
        pass


class _Worker:
    def __init__(
        self, redis: Redis, threads: int, shards: Shards | None, site: str | None, sources: Mapping[str, Source]
    ) -> None:
        fingerprints = {name: source.fingerprint for name, source in sources.items()}
        id = uuid.uuid4().hex
        self._me = Heartbeat(id=id, host=socket.gethostname(), threads=threads, site=site, sources=fingerprints)
        self._redis = redis
        self._shards = shards
        self._performer = Performer(redis, shards, sources)
        self._broker = Broker(redis, id)
        dramatiq.actor(actor_name=ACTOR, queue_name=keys.queue_name(id), broker=self._broker)(self._performer.perform)

    def work(self, say: Callable[[str], None]) -> None:
        threads = dramatiq.Worker(self._broker, worker_threads=self._me.threads, worker_timeout=200)
        threads.start()
        said = None
        try:
            while True:
                if (state := self._beat()) != said:
                    say(said := state)
                time.sleep(keys.BEAT_SECONDS)
        finally:
            self._sign_off()
            threads.stop(_LEAVE_MILLISECONDS)
            self._sign_off()

    def _beat(self) -> str:
        """Renew the heartbeat, and give the worker's state in words."""
        me = self._me
        try:
            waiting = self._find_service(self._shards) if self._shards else None
            me.orders = list(self._broker.in_hand)
            at_hand = self._shards.at_hand() if self._shards else []
            me.shards, me.fetched = len(at_hand), at_hand if isinstance(self._shards, Fetched) else None
            pipe = self._redis.pipeline()
            pipe.set(keys.heartbeat(me.id), me.model_dump_json(), ex=keys.ALIVE_SECONDS)
            pipe.sadd(keys.ROSTER, me.id)
            pipe.expire(keys.ROSTER, keys.KEEP_SECONDS)
            pipe.unlink(keys.BROKERS)
            pipe.execute()
            self._performer.forget_ended_jobs()
        except RedisError as error:
            return f"Waiting for Redis: {error}"
        return f"Waiting for the service. {waiting}" if waiting else f"Worker {me.id} is ready."

    def _find_service(self, shards: Shards) -> str | None:
        """Learn the service's id, which changes when it restarts. Gives the reason if it cannot use this worker."""
        if not (release := self._service_release()):
            try:
                self._me.service = shards.owner()
            except TallytreeError as error:
                return error.detail
            if not (release := self._service_release()):
                return "It is not running, or uses another Redis."
        return None if release == RELEASE else f"It runs release {release}, and this worker {RELEASE}."

    def _service_release(self) -> str | None:
        found = self._me.service and self._redis.get(keys.presence(self._me.service))
        return found.decode(errors="replace") if isinstance(found, bytes) else None

    def _sign_off(self) -> None:
        """The service gives this worker's tasks to others at once."""
        id = self._me.id
        with suppress(RedisError):
            pipe = self._redis.pipeline()
            pipe.srem(keys.ROSTER, id)
            pipe.unlink(keys.heartbeat(id), keys.BROKERS, *keys.queue_keys(id))
            pipe.execute()
