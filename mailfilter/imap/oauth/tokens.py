"""Keeps an account's OAuth2 tokens, readable by their owner alone, and refreshes them.

A provider may end a refresh token as it issues the next. So refreshing takes a lock, the file is
replaced whole, and even a dry run writes it. LoginNeededError means that only the user can help.
"""

import contextlib
import shlex
import time
from collections.abc import Iterator

import msgspec

from mailfilter.config.imap import AccountSettings
from mailfilter.errors import ConfigError
from mailfilter.imap.job import Job
from mailfilter.imap.oauth.token_server import DeclinedError, Grant, request_grant
from mailfilter.state import files
from mailfilter.state.folder import DamagedError, Stored, read_stored

_MARGIN_SECONDS = 300
# These say that the application is set up wrongly, which logging in again would not mend.
_CLIENT_FAULTS = ("invalid_client", "unauthorized_client", "invalid_scope", "invalid_request")


class LoginNeededError(ConfigError):
    pass


class _Saved(Stored, frozen=True):
    """The first two keep a token from being sent to anyone but its issuer."""

    token_url: str
    client_id: str
    refresh_token: str
    access_token: str
    expires_at: float


def login_advice(settings: AccountSettings) -> str:
    return f"log in again: mailfilter imap --login --account {shlex.quote(str(settings.username))}"


class Tokens:
    def __init__(self, job: Job) -> None:
        self._job, self._settings, self._path = job, job.settings, job.file(".token")

    def access_token(self, rejected: str | None = None) -> str:
        self._load()  # before the lock, so that no folder is made for nothing
        with self._locked():
            saved = self._load()
            if saved.access_token != rejected and time.time() < saved.expires_at - _MARGIN_SECONDS:
                return saved.access_token
            # The file is begun first, so that a read-only folder shows before the token is spent.
            with self._job.control.held(), files.replacing(self._path, shareable=False) as file:
                grant = self._refreshed(saved.refresh_token)
                file.write(self._encoded(grant, grant.refresh_token or saved.refresh_token))
            return grant.access_token

    def store(self, grant: Grant) -> None:
        if not grant.refresh_token:
            raise ConfigError("the provider gave no refresh token; check `scope` (offline_access)")
        with self._locked(), files.replacing(self._path, shareable=False) as file:
            file.write(self._encoded(grant, grant.refresh_token))

    def _refreshed(self, refresh_token: str) -> Grant:
        from oauthlib.oauth2 import Client

        settings = self._settings
        body = Client(settings.client_id).prepare_refresh_body(
            refresh_token=refresh_token,
            scope=settings.scope,
            client_id=settings.client_id,
            client_secret=settings.client_secret,
        )
        try:
            return request_grant(settings, body)
        except DeclinedError as error:
            if error.code in _CLIENT_FAULTS:
                raise ConfigError(f"check client_id, client_secret and scope: {error}") from None
            raise self._login_needed("has been revoked or has expired", f" ({error})") from None

    def _load(self) -> _Saved:
        try:
            saved = read_stored(self._path, _Saved)
        except FileNotFoundError:
            advice = login_advice(self._settings).replace(" again", "")
            raise LoginNeededError(f"{self._settings.name} has no token; {advice}") from None
        except DamagedError:
            raise self._login_needed("is damaged") from None
        if self._path.stat().st_mode & 0o077:  # as after a careless restore
            self._path.chmod(0o600)
        if (saved.token_url, saved.client_id) != self._issuer():
            raise self._login_needed("was made with another client_id or token server")
        return saved

    def _issuer(self) -> tuple[str, str]:
        return str(self._settings.token_url), str(self._settings.client_id)

    def _encoded(self, grant: Grant, refresh_token: str) -> bytes:
        saved = _Saved(*self._issuer(), refresh_token, grant.access_token, grant.expires_at)
        return msgspec.json.encode(saved)

    def _login_needed(self, state: str, detail: str = "") -> LoginNeededError:
        advice = login_advice(self._settings)
        return LoginNeededError(f"the login of {self._settings.name} {state}; {advice}{detail}")

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        files.make_folder(self._job.config.state_folder)
        with files.locked(self._job.file(".token.lock")):
            yield
