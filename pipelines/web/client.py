"""The one HTTP client: paced for each host, patient with passing faults, and silent about secrets."""

import io
import json
import logging
import math
import re
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import requests
import tenacity
from pyrate_limiter import Limiter, Rate
from requests_hardened import Config, Manager
from requests_hardened.ip_filter import InvalidIPAddress
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from pipelines.web.errors import NotNow, Refused, TryAgain

T = TypeVar("T")

ATTEMPTS = 5
FIRST_WAIT = 0.5
TIMEOUT = (10.0, 60.0)
"""Seconds to connect, and seconds of silence."""
MAX_SECONDS = 300
MAX_REPLY_BYTES = 32 * 2**20
MAX_RETRY_AFTER = 600
PASSING = (202, 408, 425, 429)
# Requests are spaced a little wider than the limit asks, since the network bunches them up.
PACE_MARGIN = 1.02


def _without_queries(record: logging.LogRecord) -> bool:
    record.msg, record.args = re.sub(r"\?\S+", "", record.getMessage()), None
    return True


# urllib3 logs whole URLs, to any handler that the user's own program has set up.
for _name in ("urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager"):
    logging.getLogger(_name).addFilter(_without_queries)


class _Host:
    def __init__(self, per_minute: float | None) -> None:
        # One request to each interval, so that no burst follows a restart.
        rate = Rate(1, math.ceil(60_000 * PACE_MARGIN / per_minute)) if per_minute else None
        self._limiter = Limiter(rate, buffer_ms=0) if rate else None
        self._queue = threading.Lock()
        self.closed_until = 0.0

    def wait_for_turn(self, sleep: Callable[[float], None]) -> None:
        with self._queue:
            while True:
                sleep(max(0, self.closed_until - time.monotonic()))
                if self._limiter:
                    self._limiter.try_acquire()
                if time.monotonic() >= self.closed_until:
                    return


class Client:
    """Safe to share between threads. Every attempt, a retry too, counts against `per_minute`."""

    def __init__(
        self, per_minute: float | None = None, allow_private: bool = True, contact: str = ""
    ) -> None:
        agent = f"reelfuse/{version('reelfuse')} (a research dataset builder{'; ' * bool(contact)}{contact})"
        config = Config(
            ip_filter_enable=not allow_private,
            ip_filter_allow_loopback_ips=False,
            never_redirect=False,
            default_timeout=TIMEOUT,
            user_agent_override=f"{agent} python-requests/{requests.__version__}",
        )
        self._session = Manager(config).get_session()
        self._per_minute = per_minute
        self._hosts: dict[str, _Host] = {}
        self._lock, self._interrupted = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def ask(
        self,
        url: str,
        read: Callable[[requests.Response], T],
        statuses: Collection[int] = (200,),
        **request: Any,
    ) -> T:
        """What `read` makes of the reply. It may raise `TryAgain` too, as for a garbled body."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: type(error) is TryAgain),
            wait=tenacity.wait_exponential(FIRST_WAIT) + tenacity.wait_random(0, FIRST_WAIT),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            sleep=self._sleep,
            reraise=True,
        )
        return retrying(self._attempt, url, read, statuses, request)

    def interrupt(self) -> None:
        """End every pause and retry, in every thread."""
        self._interrupted.set()

    def _sleep(self, seconds: float) -> None:
        if self._interrupted.wait(seconds):
            raise NotNow("interrupted")

    def content(self, url: str, max_bytes: int) -> bytes:
        return self.ask(url, lambda response: body(response, max_bytes))

    def _attempt(
        self,
        url: str,
        read: Callable[[requests.Response], T],
        statuses: Collection[int],
        request: dict[str, Any],
    ) -> T:
        try:
            with self._lock:
                name = urlsplit(url).netloc
                host = self._hosts[name] = self._hosts.get(name) or _Host(self._per_minute)
            host.wait_for_turn(self._sleep)
            with self._session.request(
                "POST" if "data" in request else "GET", url, stream=True, **request
            ) as response:
                _honour_retry_after(response, host)
                if (status := response.status_code) not in statuses:
                    raise (TryAgain if status in PASSING or status >= 500 else Refused)(f"HTTP {status}")
                return read(response)
        # An exception's own text repeats the whole URL, so only its kind leaves this block.
        except InvalidIPAddress:
            fault: Exception = NotNow(
                "a private address, which needs allow_private_urls = true in reelfuse.toml"
            )
        except (json.JSONDecodeError, UnicodeDecodeError):
            fault = TryAgain("a reply that is not JSON")
        except (ValueError, requests.TooManyRedirects) as error:
            fault = Refused(f"a bad address ({type(error).__name__})")
        except requests.RequestException as error:
            fault = TryAgain(f"the transfer failed ({type(error).__name__})")
        raise fault


def body(response: requests.Response, max_bytes: int = MAX_REPLY_BYTES) -> bytes:
    deadline = time.monotonic() + MAX_SECONDS
    content = io.BytesIO()
    for chunk in response.iter_content(2**16):
        content.write(chunk)
        if content.tell() > max_bytes:
            raise Refused(f"larger than {max_bytes / 2**20:.0f} MiB")
        if time.monotonic() > deadline:
            raise NotNow(f"the download took over {MAX_SECONDS} s")
    return content.getvalue()


def _honour_retry_after(response: requests.Response, host: _Host) -> None:
    """The pause is for every thread that talks to this host."""
    with suppress(KeyError, InvalidHeader):
        seconds = Retry().parse_retry_after(response.headers["Retry-After"])
        if seconds > MAX_RETRY_AFTER:
            raise NotNow(f"the server asks for a pause of over {MAX_RETRY_AFTER // 60} minutes")
        host.closed_until = max(host.closed_until, time.monotonic() + seconds)
