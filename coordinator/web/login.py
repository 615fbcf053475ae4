"""Who may see the page: holders of the fleet's password, and for metrics, of its token."""

import hashlib
import secrets
import time
from dataclasses import dataclass, field

from starlette.requests import Request

from coordinator.config import Folder

SESSION_S = 12 * 3600
MAX_SESSIONS = 100
FREE_ATTEMPTS, ATTEMPT_EVERY_S = 10, 3.0


@dataclass(frozen=True)
class Session:
    expires_s: float
    password_hash: bytes  # a new password ends every session
    form_token: str  # against requests that another site's page makes
    notices: list[str] = field(default_factory=list)  # for the next page to show


class Sessions:
    def __init__(self, folder: Folder, fleet: str) -> None:
        self._folder = folder
        self.cookie = f"stoker-{fleet}"
        self._sessions: dict[str, Session] = {}
        self._debt_until_s = 0.0

    @property
    def throttled(self) -> bool:
        return self._debt_until_s - time.monotonic() > (FREE_ATTEMPTS - 1) * ATTEMPT_EVERY_S

    def attempt(self, password: str, notice: str = "") -> str | None:
        """A new session's key, if the password is right. Its first page shows the notice."""
        if not self._matches(password, "web-password"):
            self._debt_until_s = max(self._debt_until_s, time.monotonic()) + ATTEMPT_EVERY_S
            return None
        key, form_token = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        notices = [notice] if notice else []
        self._sessions[key] = Session(time.monotonic() + SESSION_S, self._hash("web-password"), form_token, notices)
        self._sessions = dict(list(self._sessions.items())[-MAX_SESSIONS:])
        return key

    def find(self, request: Request) -> Session | None:
        session = self._sessions.get(request.cookies.get(self.cookie, ""))
        alive = session and time.monotonic() < session.expires_s and session.password_hash == self._hash("web-password")
        return session if alive else None

    def end(self, request: Request) -> None:
        self._sessions.pop(request.cookies.get(self.cookie, ""), None)

    def may_scrape(self, request: Request) -> bool:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        return self._matches(token, "metrics-token") or bool(self.find(request))

    def _hash(self, secret: str) -> bytes:
        return hashlib.sha256((self._folder / "keys" / secret).read_bytes().strip()).digest()

    def _matches(self, given: str, secret: str) -> bool:
        given_hash = hashlib.sha256(given.strip().encode()).digest()
        return bool(given.strip()) and secrets.compare_digest(given_hash, self._hash(secret))
