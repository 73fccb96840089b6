"""Reaching a Dask cluster. Dask is imported only once a client is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SECONDS_TO_CONNECT = 10


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A client is left open. The connection to a scheduler's address is ours to close."""
    if client is None:
        yield None
        return
    require_dask("A cluster")
    from distributed import Client

    if isinstance(client, str) and client:
        with Client(client, timeout=_SECONDS_TO_CONNECT, set_as_default=False) as own:
            yield own
        return
    if not isinstance(client, Client):
        raise ValueError(
            "client must be a dask.distributed.Client, a scheduler's address or None; got "
            f"{client!r}."
        )
    if client.asynchronous or client.status != "running":
        raise ValueError("client must be open, and not asynchronous.")
    yield client


def require_dask(user: str) -> None:
    try:
        import distributed  # noqa: F401
    except ImportError:
        raise ValueError(
            f"{user} needs Dask. Install it with: pip install 'svmtune[dask]'"
        ) from None
