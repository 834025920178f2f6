"""Rechunking strax stores on a cluster. Where a store is cut depends on all rows before, so each store is one task."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import distributed

from .. import _native
from .._array import Array
from .._errors import Error, ExistsError
from .._group import Group
from .._options import StorageOptions, native_options
from .._reports import StoreReport
from .._verify import verify
from .tasks import Graph, unique_name


class Job:
    """What the tasks for some stores share."""

    def __init__(
        self,
        stores: list[Array | Group | str],
        destination: str | None,
        keywords: dict[str, Any],
        storage_options: StorageOptions | None,
    ) -> None:
        self._stores, self._destination = stores, destination
        self._keywords, self._storage_options = keywords, storage_options
        folder = destination and _native.local_path(destination)
        names = os.listdir(folder) if folder and os.path.isdir(folder) else []
        # The places that held something before the job.
        self._taken = {Path(folder, name) for name in [*names, ""]} if folder and names else set()

    def run(self, client: Any) -> list[StoreReport | Error]:
        job, name = unique_name("job"), unique_name("rechunk")
        tasks: Graph = {(name, number): (Job._outcome, job, number) for number in range(len(self._stores))}
        return list(client.get({job: self, **tasks}, list(tasks))) if tasks else []

    def _outcome(self, number: int) -> StoreReport | Error:
        store = self._stores[number]
        try:
            return self._rechunk(store)
        except ExistsError as error:
            with suppress(Error):
                if self._is_from_lost_try(store):
                    return self._rechunk(store, overwrite=True)
            return error
        except Error as error:
            return error

    def _rechunk(self, store: Array | Group | str, **changes: bool) -> StoreReport:
        threads = distributed.get_worker().state.nthreads if len(self._stores) == 1 else 1
        options = native_options(self._storage_options).with_threads(threads)
        source = [store] if isinstance(store, str) else store._handle
        result = _native.rechunk(source, self._destination, self._keywords | changes, options)
        outcome: StoreReport | Error = result[0] if isinstance(store, str) else result
        if isinstance(outcome, Error):
            raise outcome
        return outcome

    def _is_from_lost_try(self, store: Array | Group | str) -> bool:
        """A worker can die between committing a store and saying so. Such a store is new, and has the source's rows."""
        folder = self._rechunk(store, overwrite=True, dry_run=True).dest
        if self._destination is None or folder in self._taken:
            return False
        verify(store, folder, storage_options=self._storage_options)
        return True
