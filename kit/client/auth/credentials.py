"""Decides when a profile's credentials are loaded again."""

import logging
import math
import threading

from kit.client.auth.kubeconfig import Profile
from kit.client.auth.login import Login, load_login
from kit.runtime import Clock, ConfigError

log = logging.getLogger(__name__)

FILE_PERIOD = 60.0
# A plugin is run this long before expiry, or half-way there if that is later.
HEAD_START = 60.0
# The least time between two loads for one cause: a plugin that fails, or gives what has expired, is not run for
# every request.
PAUSE = 5.0


class Credentials:
    """Safe to share among threads. The first load raises `ConfigError`; after a later one fails, the old ones stay."""

    def __init__(self, profile: Profile, clock: Clock) -> None:
        self._profile = profile
        self._clock = clock
        self._loading = threading.Lock()
        self._refused_at = self._fresh_until = self._usable_until = -math.inf
        self._adopt(load_login(profile))

    def current(self) -> Login:
        """Waits for a plugin only once the credentials have expired. Before that, it runs in the background."""
        now = self._clock.monotonic()
        if now >= self._usable_until:
            with self._loading:
                if self._clock.monotonic() >= self._usable_until:
                    self._load()
        elif now >= self._fresh_until and self._loading.acquire(blocking=False):
            self._fresh_until = now + PAUSE
            threading.Thread(target=self._load_ahead, name="credentials", daemon=True).start()
        return self._login

    def replace(self, refused: Login) -> bool:
        """The server has refused these: read the kubeconfig again. Whether there are others to try now."""
        with self._loading:
            if self._login == refused and self._clock.monotonic() >= self._refused_at + PAUSE:
                self._profile = self._profile.reread()
                self._load()
                self._refused_at = self._clock.monotonic()
            return self._login != refused

    def _load_ahead(self) -> None:
        try:
            self._load()
        finally:
            self._loading.release()

    def _load(self) -> None:
        try:
            self._adopt(load_login(self._profile))
        except ConfigError as error:
            log.warning("keeping the old credentials: %s", error)
            self._fresh_until = self._clock.monotonic() + PAUSE
            self._usable_until = max(self._usable_until, self._fresh_until)

    def _adopt(self, login: Login) -> None:
        now = self._clock.monotonic()
        life = FILE_PERIOD if login.from_files else max(login.expires - self._clock.time(), PAUSE)
        self._login = login
        self._usable_until = now + life
        self._fresh_until = now + life - (0 if login.from_files else min(HEAD_START, life / 2))
