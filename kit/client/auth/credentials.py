"""Keeps a user's credentials current: reloads them before they expire and after the API server refuses them."""

import logging
import math
import threading

from kit.client.auth.kubeconfig import Profile
from kit.client.auth.login import Login, load_login
from kit.runtime import Clock, ConfigError
from kit.runtime.forks import call_after_fork

log = logging.getLogger(__name__)

# Token and certificate files are read again after this many seconds.
FILE_PERIOD = 60.0
# An exec plugin runs again this many seconds before its credentials expire, but not before half their lifetime.
HEAD_START = 60.0
# The minimum number of seconds between two reloads for the same reason. Without it, an exec plugin that fails or
# returns expired credentials would run for every request.
PAUSE = 5.0


class Credentials:
    """The credentials of one kubeconfig context. Threads may share an instance.

    The constructor raises `ConfigError` if it cannot load them. If a reload fails, the old credentials stay in use.
    """

    def __init__(self, profile: Profile, clock: Clock) -> None:
        self._profile = profile
        self._clock = clock
        self._loading = threading.Lock()
        self._refused_at = self._fresh_until = self._usable_until = -math.inf
        self._adopt(load_login(profile))
        call_after_fork(self._after_fork)

    def current(self) -> Login:
        """Return the credentials to use now.

        This waits for an exec plugin only if they have expired. Shortly before that, the plugin runs in the background.
        """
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
        """Reload the kubeconfig because the server refused these credentials. Return whether they have changed."""
        with self._loading:
            if self._login == refused and self._clock.monotonic() >= self._refused_at + PAUSE:
                self._profile = self._profile.reread()
                self._load()
                self._refused_at = self._clock.monotonic()
            return self._login != refused

    def _after_fork(self) -> None:
        self._loading = threading.Lock()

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
