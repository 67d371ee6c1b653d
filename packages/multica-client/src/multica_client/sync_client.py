"""The synchronous client."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, ParamSpec, Self, TypeVar, Unpack, cast

import httpx

from multica_config import Access

from .base_client import BaseClient, Options, build_download_call
from .call import Call
from .exchange import ApiResponse, Exchange
from .lookups import Lookup
from .matching import Candidate, is_uuid, select_candidate
from .operation import Operation
from .paging import MAX_CONCURRENT_PAGES, Page, Paged, create_pager
from .resolver import Resolver
from .transport import Pool

if TYPE_CHECKING:
    from .event_types import Event
    from .resources.chat import ChatMessage, SentMessage
    from .resources.runs import Run, RunMessage
    from .run_follower import Follower

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
T = TypeVar("T")


class Client(BaseClient["Client"]):
    """A thread-safe client for a Multica server.

    Args:
        access: Server URL, token, workspace ID and timeout.
        pool: A connection pool to share with other clients. Closing the client leaves it open.
        transport: An httpx transport to use instead of the network, for tests.
        **options: `env`, `cwd`, `hooks`, `retries` and `client_info`. See `BaseClient`.
    """

    def __init__(
        self,
        access: Access,
        *,
        pool: Pool | None = None,
        transport: httpx.BaseTransport | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(access, **options)
        self._own_pool = Pool()
        self._pool = pool or self._own_pool
        self._transport: httpx.BaseTransport | None = transport

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the client's connections, except those of a shared `pool`."""
        self._own_pool.close()

    def bind(self, operation: Operation[P, R]) -> "Method[P, R]":
        """Return `operation` as a method of this client."""
        return Method(self, operation)

    def send(self, call: Call[R]) -> ApiResponse[R]:
        """Send a request, with hooks, retries and redirects.

        Args:
            call: The request, from `Operation.build_call` or `build_raw_call`.
        """
        with self._open_exchange(call) as exchange:
            while exchange.response is None:  # One more iteration per redirect.
                self.retries.run_attempts(self._send_attempt, exchange)
            return exchange.response

    def download(self, url: str, into: BinaryIO) -> int:
        """Stream a download to a file and return its size in bytes.

        Args:
            url: An absolute URL, or a path on the server. The token is sent only for a path.
            into: The binary file to write to.
        """
        return self.send(build_download_call(url, into)).value

    def pages(self, call: Call[Any]) -> Iterator[Page[Any]]:
        """Yield the pages of a list in order. With offsets, later pages are fetched concurrently.

        Args:
            call: A request for an operation that has a `page_size` or a `cursor`.
        """
        pager = create_pager(call)
        if (first_call := pager.build_next_call()) is None:
            return
        if page := pager.receive_page(first_call, self.send(first_call)):
            yield page
        if (next_call := pager.build_next_call()) is None:
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(MAX_CONCURRENT_PAGES) as executor:
            pending = deque([(next_call, executor.submit(self.send, next_call))])
            while True:
                while len(pending) < MAX_CONCURRENT_PAGES and (next_call := pager.build_next_call()):
                    pending.append((next_call, executor.submit(self.send, next_call)))
                if not pending:
                    return
                page_call, future = pending.popleft()
                if page := pager.receive_page(page_call, future.result()):
                    yield page

    @property
    def resolve(self) -> Resolver[str]:
        """Resolves names to IDs, as the CLI does: `client.resolve.label("bug")`."""
        return Resolver(self._resolve_reference)

    def list_candidates(self, lookup: Lookup) -> list[Candidate[str]]:
        """Fetch the objects that `lookup` resolves names against."""
        call = lookup.build_call(self)
        if call.operation.page_size:
            return list(lookup.build_candidates([row for page in self.pages(call) for row in page.rows]))
        return list(lookup.build_candidates((self.send(call)).value))

    def _resolve_reference(self, lookup: Lookup, reference: str) -> str:
        if is_uuid(reference):
            return reference.strip().lower()
        candidates = self.list_candidates(lookup)
        return select_candidate(lookup.object_type, reference, candidates, list_command=lookup.list_command)

    def events(
        self, *types: str, on_disconnect: Callable[[], object] | None = None
    ) -> Generator["Event", None, None]:
        """Yield workspace events indefinitely. Refetch any state you depend on after each `connected`.

        Args:
            *types: The types to yield besides `connected`, such as `issue:created`, or `issue` for all of a
                group. By default, every type.
            on_disconnect: Called when the connection is lost, and after each failure to reconnect.
        """
        from .event_types import iter_transport_events, matches_types
        from .events import EventStream

        self._authorize_events()
        if self._transport:
            yield from iter_transport_events(self._transport, types)
            return
        with closing(EventStream(self)) as stream:
            while True:
                if (event := stream.receive()) and matches_types(event, types):
                    yield event
                elif on_disconnect and not stream.is_connected:
                    on_disconnect()

    def follow(
        self, issue: str, run: str | None = None, *, timeout: float | None = None
    ) -> Generator["Run | RunMessage", None, None]:
        """Yield the messages and status changes of a run and its retries. The last item is the finished run.

        Args:
            issue: Issue key or UUID.
            run: Run UUID. Defaults to the issue's oldest unfinished run, or else its latest run.
            timeout: Seconds until `WaitTimeout` is raised. None waits indefinitely.
        """
        from .run_follower import Follower, iter_run_steps

        return self._run_follower(Follower(iter_run_steps(issue, run, timeout)))

    def follow_reply(
        self, session: str, sent: "SentMessage", *, timeout: float | None = None
    ) -> Generator["RunMessage | ChatMessage", None, None]:
        """Yield the messages of the run that answers a chat message, then the agent's reply, if any.

        Args:
            session: Chat session UUID.
            sent: The return value of `client.chat.send`.
            timeout: Seconds until `WaitTimeout` is raised. None waits indefinitely.
        """
        from .run_follower import Follower, iter_chat_reply_steps

        return self._run_follower(Follower(iter_chat_reply_steps(session, sent, timeout)))

    def _run_follower(self, follower: "Follower") -> Generator[Any, None, None]:
        from .event_waiter import EventWaiter
        from .run_follower import Pause

        with closing(EventWaiter(self)) as waiter:
            for step in follower:
                if isinstance(step, Pause):
                    waiter.wait(step)
                elif isinstance(step, Call):
                    with follower.capture_error():
                        follower.result = self.send(step).value
                else:
                    yield step

    def wait(self, issue: str, run: str | None = None, *, timeout: float | None = None) -> "Run":
        """Wait for a run and its retries, and return the last run: completed, failed or cancelled.

        Args:
            issue: Issue key or UUID.
            run: Run UUID. Defaults to the issue's oldest unfinished run, or else its latest run.
            timeout: Seconds until `WaitTimeout` is raised. None waits indefinitely.
        """
        return cast("Run", deque(self.follow(issue, run, timeout=timeout), maxlen=1).pop())

    def _send_attempt(self, exchange: Exchange[Any]) -> None:
        route = self.get_route(str(exchange.request.url))
        transport = self._transport or self._pool.get_transport(route)
        if not exchange.call.operation.has_response_adapter:
            exchange.request.extensions["trace"] = partial(_build_adapter_after_send, exchange.call.operation)
        with exchange.track_attempt(route), closing(transport.handle_request(exchange.request)) as response:
            if not exchange.follow_redirect(response):
                for chunk in response.iter_bytes():
                    if not exchange.receive_chunk(chunk):
                        break
                exchange.finish_response()


def _build_adapter_after_send(operation: Operation[..., Any], event: str, details: object) -> None:
    """An httpcore trace callback. Building a validator takes tens of milliseconds, so overlap the wait."""
    if event.endswith("receive_response_headers.started"):
        _ = operation.response_adapter


class Method(Generic[P, R_co]):
    """An operation bound to a `Client`. Every method takes the operation's arguments."""

    def __init__(self, client: Client, operation: Operation[P, R_co]) -> None:
        self.client = client
        self.operation = operation

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co:
        return self.get_response(*args, **kwargs).value

    def get_response(self, /, *args: P.args, **kwargs: P.kwargs) -> ApiResponse[R_co]:
        """Call the operation and return the parsed value with the HTTP status and headers."""
        return self.client.send(self.operation.build_call(*args, **kwargs))

    def pages(
        self: "Method[P, Paged[T] | Sequence[T]]", /, *args: P.args, **kwargs: P.kwargs
    ) -> Iterator[Page[T]]:
        """Yield pages covering `limit` rows (all rows by default), regardless of the server's page size."""
        return self.client.pages(self.operation.build_call(*args, **kwargs))

    def iterate(
        self: "Method[P, Paged[T] | Sequence[T]]", /, *args: P.args, **kwargs: P.kwargs
    ) -> Iterator[T]:
        """Yield the rows of `pages`, without duplicates."""
        for page in self.pages(*args, **kwargs):
            yield from page.rows
