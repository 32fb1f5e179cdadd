"""The REST API of Weir's units. Every call is safe to repeat, and is repeated until it has its answer."""

import asyncio
import os
import re
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, ParamSpec, TypedDict, TypeVar, cast

import httpx2
from airflow.sdk import BaseHook, Connection
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException
from airflow.sdk.log import mask_secret
from asgiref.sync import sync_to_async

P = ParamSpec("P")
T = TypeVar("T")

LONG_POLL = 30
# The gateway may hold a roll for two minutes while its term drains.
REQUEST_TIMEOUT = httpx2.Timeout(150, connect=10)


class Term(TypedDict):
    """The fields of a term that orchestration turns on. The server's other fields are passed along too."""

    id: int
    state: str
    filesProcessed: int
    requestsRun: int
    requestsInFlight: int
    rowsRead: int
    rowsWritten: int
    rowsRejected: int


class WeirError(AirflowException):
    """The request was refused, or the unit has failed."""


class WeirTimeout(WeirError):
    """The hook's time ran out. The message says what was still in the way."""


class _NotYet(Exception):
    """The same request may work later."""


def _blocking(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return asyncio.run(method(*args, **kwargs))

    call.__doc__ = method.__doc__
    return call


class WeirHook(BaseHook):
    """Drives units. Each coroutine has a blocking twin without the leading `a`: `aroll` and `roll`.

    :param weir_conn_id: A connection with the address as its host and the token as its password. The default one
        need not exist: `url` and the environment variable WEIR_TOKEN stand in for what it lacks.
    :param url: The address, with or without `/streamprocessor`. It must agree with the connection's, if that has one.
    :param namespace: The pipelines' namespace. The default is the connection's schema, and then the gateway's own.
    :param timeout: Seconds after which a call stops asking. With 0 it asks once.
    :param poll_interval: Seconds between attempts.
    """

    conn_name_attr = "weir_conn_id"
    default_conn_name = "weir_default"
    conn_type = "weir"
    hook_name = "Weir"

    def __init__(
        self,
        weir_conn_id: str = default_conn_name,
        *,
        url: str | None = None,
        namespace: str | None = None,
        timeout: float = 3600,
        poll_interval: float = 5,
    ) -> None:
        super().__init__()
        self.weir_conn_id = weir_conn_id
        self.url = url
        self.namespace = namespace
        self.timeout = timeout
        self.poll_interval = poll_interval

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {
            "hidden_fields": ["login", "port", "extra"],
            "relabeling": {"host": "URL", "schema": "Namespace", "password": "Token"},
            "placeholders": {"host": "http://weir-gateway.weir-system:8080"},
        }

    def get_conn(self) -> httpx2.AsyncClient:
        """A client for the routes under `/streamprocessor`."""
        try:
            connection = self.get_connection(self.weir_conn_id)
        except AirflowNotFoundException:
            if self.weir_conn_id != self.default_conn_name:
                raise
            connection = Connection(conn_id=self.weir_conn_id, conn_type=self.conn_type)

        token = (connection.password or os.environ.get("WEIR_TOKEN", "")).strip()
        # The HTTP client would quote a header that it cannot send.
        if not re.fullmatch(r"[ -~]+", token):
            raise WeirError(f"give a token, one line of ASCII, as the password of `{self.weir_conn_id}` or WEIR_TOKEN")
        mask_secret(token)

        host = f"{connection.host}:{connection.port}" if connection.host and connection.port else connection.host
        addresses = {_base_url(url) for url in (host, self.url) if url}
        if not addresses:
            raise WeirError(f"give Weir's address, as the task's URL or the host of `{self.weir_conn_id}`")
        # Whoever starts a run may choose its URL, and must not be able to send the token elsewhere.
        if len(addresses) > 1:
            raise WeirError(f"the connection `{self.weir_conn_id}` is for {host}, not {self.url}")
        namespace = self.namespace or connection.schema
        return httpx2.AsyncClient(
            base_url=addresses.pop(),
            headers={"Authorization": f"Bearer {token}"},
            params={"namespace": namespace} if namespace else None,
            timeout=REQUEST_TIMEOUT,
        )

    async def aroll(
        self,
        pipeline: str,
        unit: str,
        *,
        key: str | None = None,
        from_term_id: int | None = None,
        min_rows: int | None = None,
        paths: Sequence[str] = (),
    ) -> int:
        """Ends a term, once for each `key` or `from_term_id`, and gives its number.

        The roll is refused if the term has fewer than `min_rows` rows, or if one of `paths` matches none of its files.
        """
        expect = {"minRows": min_rows, "paths": list(paths)} if min_rows or paths else None
        roll = {"key": key, "fromTermId": from_term_id, "expect": expect}

        async def attempt(api: _Unit) -> int:
            answer = await api.request("POST", f"{api.path}/rolls", json=roll)
            self.log.info("%s: %s", api, answer["message"])
            return int(answer["termId"])

        return await self._until(pipeline, unit, attempt)

    async def atrigger(self, pipeline: str, unit: str, *, key: str) -> int:
        """Has the unit's reader read, once for each `key`, and gives the term that takes the rows."""

        async def attempt(api: _Unit) -> int:
            path = f"pipeline/{pipeline}/admin/triggerRead"
            (answer,) = (await api.request("POST", path, params={"opIDs": unit, "key": key}))["triggers"]
            self.log.info("%s: %s", api, answer["message"])
            return int(answer["termId"])

        return await self._until(pipeline, unit, attempt)

    async def aopen_term(self, pipeline: str, unit: str, *, min_files: int = 0, min_rows: int = 0) -> Term:
        """Gives the open term, once it has read so many files and so many rows that were not rejected."""

        async def attempt(api: _Unit) -> Term:
            term: Term = (await api.request("GET", f"{api.path}/terms", params={"limit": 1}))["terms"][0]
            files, rows = term["filesProcessed"], term["rowsRead"] - term["rowsRejected"]
            if files < min_files or rows < min_rows:
                raise _NotYet(f"term {term['id']} has {files} of {min_files} files and {rows} of {min_rows} rows")
            return term

        return await self._until(pipeline, unit, attempt)

    async def afinished_term(self, pipeline: str, unit: str, *, term_id: int) -> Term:
        """Gives a term, once its rows are all published. Its list of files, which has no bound, is left out."""

        async def attempt(api: _Unit) -> Term:
            wait = f"{int(min(LONG_POLL, api.time_left()))}s"
            term = await api.request("GET", f"{api.path}/terms/{term_id:d}", params={"wait": wait})
            if term["state"] == "discarded":
                raise WeirError(f"term {term_id} was discarded, so its rows will never be published")
            if term["state"] != "finished":
                raise _NotYet(f"term {term_id} is {term['state']}")
            term.pop("files", None)
            return cast(Term, term)

        return await self._until(pipeline, unit, attempt)

    roll = _blocking(aroll)
    trigger = _blocking(atrigger)
    open_term = _blocking(aopen_term)
    finished_term = _blocking(afinished_term)

    async def _until(self, pipeline: str, unit: str, attempt: "Callable[[_Unit], Awaitable[T]]") -> T:
        async with await sync_to_async(self.get_conn)() as client:
            api, reported = _Unit(client, pipeline, unit, time.monotonic() + self.timeout), None
            while True:
                # Looking first means that a unit which then finishes has had all its input seen by the attempt.
                phase, message = await api.phase()
                try:
                    return await attempt(api)
                except _NotYet as not_yet:
                    obstacle = f"{api}: {not_yet}"
                if phase == "Failed":
                    raise WeirError(f"{api} has failed: {message}")
                if phase == "Finished":
                    raise WeirError(f"{obstacle}, and the unit has finished")
                if not api.time_left():
                    raise WeirTimeout(obstacle)
                if obstacle != reported:
                    self.log.info("Waiting for %s", obstacle)
                    reported = obstacle
                await asyncio.sleep(min(self.poll_interval, api.time_left()))


class _Unit:
    """The requests of one call."""

    def __init__(self, client: httpx2.AsyncClient, pipeline: str, unit: str, deadline: float) -> None:
        # Names go into URLs, where an empty one would trigger every reader.
        for name in (pipeline, unit):
            if not re.fullmatch(r"[a-z0-9-]+", name):
                raise WeirError(f"`{name}` cannot be the name of a pipeline or a unit")
        self.client, self.pipeline, self.unit, self.deadline = client, pipeline, unit, deadline
        self.units = f"pipelines/{pipeline}/units"
        self.path = f"{self.units}/{unit}"

    def __str__(self) -> str:
        return f"{self.pipeline}.{self.unit}"

    def time_left(self) -> float:
        return max(0, self.deadline - time.monotonic())

    async def phase(self) -> tuple[str | None, str]:
        """The unit's phase, if it can be had now, and its message."""
        try:
            units = await self.request("GET", self.units)
        except _NotYet:
            units = []
        return next(((unit["phase"], unit["message"]) for unit in units if unit["id"] == self.unit), (None, ""))

    async def request(self, method: str, path: str, **options: Any) -> Any:
        try:
            response = await self.client.request(method, path, **options)
        except httpx2.TransportError as error:
            raise _NotYet(f"no answer from {self.client.base_url}: {error!r}") from None
        try:
            body = response.json()
        except ValueError:
            body = None
        if response.is_success and body is not None:
            return body
        # A proxy's page is not quoted, since it might echo the request's headers.
        details = body if isinstance(body, dict) else {}
        reason = f"{details.get('error', 'the answer is not from Weir')} (HTTP {response.status_code})"
        if response.status_code in (409, 429, 502, 503, 504) and "outcome" not in details:
            raise _NotYet(reason)
        raise WeirError(f"{self}: {reason}")


def _base_url(url: str) -> str:
    if not re.match(r"https?://[^/]", url):
        raise WeirError(f"Weir's address must start with http:// or https://, unlike `{url}`")
    return url.rstrip("/").removesuffix("/streamprocessor") + "/streamprocessor"
