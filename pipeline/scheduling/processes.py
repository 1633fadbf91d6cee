"""`streams(processes=)`: each process of a pool opens some of the sources, and only results come back."""

import logging
import pickle
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from vulcam.errors import source_name
from vulcam.pipeline.greying import greyed
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.pool import STOP, PoolWorker, ProcessPool, TaskEnd, pickled
from vulcam.pipeline.settings import Settings
from vulcam.threads import LONGEST_WAIT

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RESULTS_AHEAD = 2  # for each source. More would only go stale behind a slow reader.
_RECEIVED = pickle.dumps(None)


def in_processes(
    open_pipeline: Callable[[], Any],
    settings: Callable[[], Settings],
    sources: Mapping[T, Any],
    first_id: int,
    count: int,
) -> Generator[tuple[T, Result], None, None]:
    """`open_pipeline` is pickled, and called in each process. Later changes of `settings()` are passed on.

    A process that fails is logged, and the first failure is raised when all the others have ended.
    """
    groups = [dict([*sources.items()][first::count]) for first in range(min(count, len(sources)))]
    opener, tasks = pickled(open_pipeline), [pickled(partial(_stream, each, first_id)) for each in groups]
    return _merged(opener, tasks, dict(enumerate(map(list, groups))), settings, settings())


def _merged(
    opener: bytes,
    tasks: list[bytes],
    names: dict[int, list[T]],
    settings: Callable[[], Settings],
    sent: Settings,
) -> Generator[tuple[T, Result], None, None]:
    """`names` are those of each running worker's sources."""
    failures = []
    with closing(ProcessPool([opener] * len(tasks), patience=0)) as pool:
        for worker in names:
            pool.send(worker, tasks.pop(0))
        while names:
            for worker, message in pool.poll(LONGEST_WAIT):
                if (now := settings()) is not sent:
                    changes = pickled(
                        {key: new for key, new in vars(now).items() if new is not vars(sent)[key]}
                    )
                    for each in names:
                        pool.send(each, changes)
                    sent = now
                if not isinstance(message, TaskEnd):
                    pool.send(worker, _RECEIVED)
                    place, result, hiding = message
                    yield names[worker][place], result if now.hiding <= hiding else greyed(result)
                elif ended := names.pop(worker, None):
                    pool.send(worker, STOP)
                    if message.error:
                        failures.append(message.error)
                        told = ", ".join(map(source_name, ended))
                        logger.error("No more results will come from %s. %s", told, message.error)
            settings()  # It raises once the pipeline is closed, even if no result comes.
    if failures:
        raise failures[0]


def _stream(sources: Mapping[Any, Any], first_id: int, worker: PoolWorker) -> Iterator[object]:
    """The workers' task. Each result comes with its source's place, and the hiding that it was drawn with."""
    places, unreceived = {name: place for place, name in enumerate(sources)}, 0
    for name, result in worker.pipeline.streams(sources, first_id=first_id):
        yield places[name], result, worker.pipeline.settings.hiding
        unreceived += 1
        while unreceived >= _RESULTS_AHEAD * len(sources) or not worker.inbox.empty():
            if (message := worker.inbox.get()) == _RECEIVED:
                unreceived -= 1
            else:
                worker.pipeline.update(**pickle.loads(message))
