import asyncio
import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from unittest.mock import Mock, patch

import pytest

import vulcam
from tests.support.garbage import live_objects
from tests.support.networks import assert_identical, limited_device, small_network
from vulcam.backends.choice import choose
from vulcam.backends.cpu import CpuRunner
from vulcam.backends.device import native
from vulcam.backends.device.submit_thread import SubmitThread
from vulcam.backends.device.timing import record_groups
from vulcam.backends.device.waiting import Submission
from vulcam.backends.job import MAX_JOBS_IN_FLIGHT

MODEL, FEEDS = small_network((61, 67))
FRAMES = [{"image": FEEDS["image"] * (number + 1)} for number in range(7)]


@pytest.fixture(scope="module")
def compiled(gpu):
    """While this worker lives, others for the same model need not compile."""
    with vulcam.Worker(MODEL, "compute") as worker:
        worker.run(FEEDS)
        yield


@pytest.fixture
def worker(request, backend):
    if backend == "compute":
        request.getfixturevalue("compiled")
    return vulcam.Worker(MODEL, backend)


@pytest.fixture(scope="module", params=["timestamps", "completion times", "pixel"])
def slicing_worker(request, gpu):
    """Shared, so that its shaders are compiled once."""
    if request.param == "completion times":
        return vulcam.Worker(MODEL, device=limited_device(gpu))
    return vulcam.Worker(MODEL, "pixel" if request.param == "pixel" else "compute")


@pytest.fixture
def held(monkeypatch):
    """No work finishes, on either backend, until this event is set."""
    release, done, run = threading.Event(), Submission.done, CpuRunner.run

    def hold():
        monkeypatch.setattr(Submission, "done", lambda self: release.is_set() and done(self))
        monkeypatch.setattr(CpuRunner, "run", lambda *arguments: release.wait() and run(*arguments))
        return release

    yield hold
    release.set()


def step_to_the_end(job, **amount):
    progress = [job.progress]
    while job.progress < 1:
        job.step(**amount)
        progress.append(job.progress)
    return progress


@pytest.mark.parametrize(
    "amount", [{}, {"steps": 2}, {"budget_ms": 1e-9}, {"budget_ms": 0.05}, {"budget_ms": 1e6}], ids=str
)
def test_sliced_output_is_identical(slicing_worker, amount):
    expected = slicing_worker.run(FEEDS)
    slicing_worker.run(FRAMES[1])  # so that a part left out would show
    job = slicing_worker.start(FEEDS)
    progress = step_to_the_end(job, **amount)
    assert_identical(job.result(), expected)
    assert progress[0] == 0
    assert progress == sorted(set(progress))
    whole_steps = (
        len(slicing_worker.engine.program(FEEDS).compiled.shaders) + 2
    )  # with the upload and the download
    if amount == {}:
        assert len(progress) - 1 == whole_steps
    if amount == {"budget_ms": 1e-9}:
        assert len(progress) - 1 > 2 * whole_steps


def test_the_last_step_is_enough_for_a_job_to_finish(slicing_worker):
    expected, results = slicing_worker.run(FEEDS), SimpleQueue()
    job = slicing_worker.start(FEEDS)
    job.add_done_callback(lambda job: results.put(job.result()))
    step_to_the_end(job, steps=3)
    del job
    assert_identical(results.get(timeout=30), expected)


def test_later_work_waits_for_a_submit_thread_that_is_late(compiled, submit_thread):
    worker = vulcam.Worker(MODEL, "compute")
    expected = worker.run(FEEDS)
    worker.run(FRAMES[1])
    tensor, job = worker.peek(), worker.start(FEEDS)
    with patch(
        "vulcam.backends.device.slicing.record_groups", lambda *a: time.sleep(0.1) or record_groups(*a)
    ):
        job.step(steps=1000)
        assert_identical({"output": tensor.numpy()}, expected)


def test_a_slice_that_the_submit_thread_cannot_send_fails_its_job(compiled, submit_thread):
    job = vulcam.Worker(MODEL, "compute").start(FEEDS)
    with patch("vulcam.backends.device.slicing.record_groups", side_effect=MemoryError):
        job.step()
        submit_thread.wait()
    with pytest.raises(vulcam.DeviceError):
        job.result()


def test_a_job_may_be_cancelled_in_the_middle_of_sending_its_slice(compiled, submit_thread):
    """As the garbage collector does, on the submit thread, when it closes a stream."""
    worker = vulcam.Worker(MODEL, "compute")
    expected, job = worker.run(FEEDS), worker.start(FRAMES[1])
    with patch("vulcam.backends.device.slicing.record_groups", lambda *a: job.cancel() and record_groups(*a)):
        job.step()
        submit_thread.wait()
    assert job.cancelled()
    assert_identical(worker.start(FEEDS).result(), expected)


def test_steps_are_timed(slicing_worker):
    job, finished = slicing_worker.start(FEEDS), threading.Event()
    job.add_done_callback(lambda _: finished.set())
    job.step(steps=3)
    job.result()
    assert finished.wait(30)
    assert job.step_times
    assert all(time > 0 for time in job.step_times)


def test_without_timestamps_a_step_counts_the_time_that_a_driver_spends_in_submit(gpu, monkeypatch):
    """Some drivers do the work there. The clock is a fake that only a submit moves."""
    job, clock = vulcam.Worker(MODEL, device=limited_device(gpu)).start(FEEDS), Mock()
    clock.perf_counter.return_value, submit, finished = 1, native.submit, threading.Event()

    def slow_submit(device, commands):
        clock.perf_counter.return_value += 2 * (device is not gpu.device)
        return submit(device, commands)

    monkeypatch.setattr("vulcam.backends.device.slicing.time", clock)
    monkeypatch.setattr(native, "submit", slow_submit)
    job.add_done_callback(lambda _: finished.set())
    job.result()
    assert finished.wait(30)
    assert job.step_times == (2000,)


def test_all_sliced_jobs_of_a_device_share_one_query_set(gpu, compiled):
    workers = [vulcam.Worker(MODEL, "compute") for _ in range(4)]
    jobs = [worker.start(FEEDS) for worker in workers]
    for job in jobs:
        job.step()
    assert live_objects(gpu)["QuerySet"] <= 1
    for job in jobs:
        job.result()
        assert all(time > 0 for time in job.step_times)


def test_on_a_mac_slicing_and_profiling_write_no_timestamps(gpu, monkeypatch):
    device = limited_device(gpu, gpu.device.features)
    with patch("vulcam.backends.device.adapters.sys", platform="darwin"):
        worker = vulcam.Worker(MODEL, device=device)
    monkeypatch.setattr(device, "create_query_set", None)
    job = worker.start(FEEDS)
    step_to_the_end(job, budget_ms=0.5)
    assert_identical(job.result(), worker.run(FEEDS))
    assert all(layer.milliseconds > 0 for layer in worker.profile(FEEDS))


def test_other_jobs_leave_a_started_one_alone(slicing_worker):
    expected = [slicing_worker.run(frame) for frame in FRAMES[:3]]
    first, second = slicing_worker.start(FRAMES[0]), slicing_worker.start(FRAMES[1])
    while first.progress < 1:
        assert not first.done()
        first.step()
        assert_identical(slicing_worker.run(FRAMES[2]), expected[2])
        second.step()
    assert_identical(first.result(), expected[0])
    assert_identical(second.result(), expected[1])


def test_started_jobs_are_bounded(compiled):
    worker = vulcam.Worker(MODEL, "compute")
    jobs = [worker.start(FEEDS) for _ in range(MAX_JOBS_IN_FLIGHT + 1)]
    with pytest.raises(vulcam.UsageError, match="Finish or cancel"):
        worker.start(FEEDS)
    jobs[0].cancel()
    assert_identical(worker.start(FEEDS).result(), jobs[1].result())


@pytest.mark.parametrize(
    "amount",
    [
        {"steps": 0},
        {"steps": 1.5},
        {"budget_ms": 0},
        {"budget_ms": float("nan")},
        {"steps": 1, "budget_ms": 1},
    ],
)
def test_a_step_must_make_sense(worker, amount):
    with pytest.raises(vulcam.UsageError):
        worker.start(FEEDS).step(**amount)


def test_jobs_finish_in_order_and_call_back_in_order(worker, held):
    expected, called, finished = [worker.run(frame) for frame in FRAMES], [], threading.Semaphore(0)
    worker.submit(FEEDS).result()
    release = held()
    jobs = [worker.submit(frame) for frame in FRAMES[:MAX_JOBS_IN_FLIGHT]]
    for job in reversed(jobs):
        job.step()
        job.add_done_callback(lambda job: (called.append(job), finished.release()))
    assert not any(job.done() for job in jobs)
    with pytest.raises(vulcam.JobTimeoutError):
        jobs[0].result(timeout=0.01)
    release.set()
    later = [worker.submit(frame) for frame in FRAMES[MAX_JOBS_IN_FLIGHT:]]
    later[-1].result()
    assert all(job.done() for job in jobs)
    assert all(finished.acquire(timeout=30) for _ in jobs)
    assert called == jobs
    for job, outputs in zip(jobs + later, expected, strict=True):
        assert_identical(job.result(), outputs)


@pytest.mark.parametrize("begin", ["submit", "start"])
def test_a_cancelled_job_has_no_result_and_harms_no_other(worker, held, begin):
    expected, called = worker.submit(FEEDS).result(), threading.Event()
    release = held()
    job = getattr(worker, begin)(FRAMES[1])
    job.add_done_callback(lambda _: called.set())
    job.step()
    assert job.cancel() and job.cancelled() and job.done()
    job.step()
    with pytest.raises(vulcam.JobCancelledError):
        job.result()
    release.set()
    assert called.wait(30)
    finished = worker.submit(FEEDS)
    assert_identical(finished.result(), expected)
    assert not finished.cancel()


def test_awaiting_leaves_the_loop_free(worker, held):
    expected = worker.submit(FEEDS).result()
    release = held()

    async def both():
        asyncio.get_running_loop().call_later(0.01, release.set)
        return await asyncio.gather(worker.submit(FEEDS), worker.submit(FEEDS))

    for outputs in asyncio.run(both()):
        assert_identical(outputs, expected)


def test_a_callback_may_wait_for_another_job(worker, held):
    expected, results = worker.submit(FEEDS).result(), SimpleQueue()
    release = held()
    worker.submit(FEEDS).add_done_callback(lambda _: results.put(worker.submit(FEEDS).result(20)))
    release.set()
    assert_identical(results.get(timeout=30), expected)


@pytest.mark.parametrize("call", ["submit", "request_map", "unmap"])
@pytest.mark.parametrize("begin", ["submit", "start"])
def test_a_worker_survives_ctrl_c(compiled, monkeypatch, begin, call):
    """A staging buffer that was left half mapped would abort the process at its next use."""
    worker = vulcam.Worker(MODEL, "compute")
    expected, usual = worker.submit(FEEDS).result(), getattr(native, call)

    def interrupted(*arguments):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        return usual(*arguments)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(native, call, interrupted)
        if call != "unmap" and begin == "start":  # Only without a submit thread does a step make these calls.
            patched.setattr(worker.choice.gpu, "submit_thread", None)
        getattr(worker, begin)(FRAMES[1]).result()
    gc.collect()
    assert_identical(getattr(worker, begin)(FEEDS).result(), expected)


def test_a_failing_callback_stops_no_other(worker):
    job, called = worker.submit(FEEDS), threading.Event()
    job.add_done_callback(lambda _: 1 / 0)
    job.add_done_callback(sys.exit)
    job.add_done_callback(lambda job: job.result() and called.set())
    assert called.wait(30)


def test_threads_share_a_worker_and_its_jobs(worker):
    expected = [worker.run(frame) for frame in FRAMES]

    def use(number):
        frame, way = FRAMES[number % 7], number % 3
        job = worker.start(frame) if way == 0 else worker.submit(frame)
        if way == 1:
            job.cancel()
            return worker.run(frame)
        job.step(steps=2)
        return helpers.submit(job.result).result() and job.result()

    with ThreadPoolExecutor(4) as users, ThreadPoolExecutor(2) as helpers:
        for number, outputs in enumerate(users.map(use, range(42))):
            assert_identical(outputs, expected[number % 7])


@pytest.fixture(autouse=True, scope="module")
def submit_thread():
    """As on hardware."""
    submit_thread = SubmitThread()
    with pytest.MonkeyPatch.context() as monkeypatch:
        with suppress(vulcam.DeviceError):
            monkeypatch.setattr(choose("compute").gpu, "submit_thread", submit_thread)
        yield submit_thread
        gc.collect()
        submit_thread.wait()


def test_a_started_job_outlives_its_worker(gpu):
    with vulcam.Worker(MODEL, "compute") as worker:
        expected = worker.submit(FEEDS).result()
        job = worker.start(FEEDS)
        job.step()
    gc.collect()
    assert_identical(job.result(), expected)


def test_a_tensor_outlives_its_worker(compiled):
    with vulcam.Worker(MODEL, "compute") as worker:
        jobs = [worker.submit(frame) for frame in FRAMES[:3]]
        expected, tensor = [job.result() for job in jobs][-1], worker.peek()
    del jobs
    gc.collect()
    assert_identical({"output": tensor.numpy()}, expected)


def test_abandoned_jobs_and_closed_workers_leak_nothing(gpu):
    model, feeds = small_network((7, 9))  # shaders that no other test holds

    def abandon(rounds):
        for _ in range(rounds):
            worker.submit(feeds)
            worker.start(feeds).step()
            worker.start(feeds).cancel()
            worker.start(feeds)
        worker.run(feeds)
        return live_objects(gpu)["Buffer"]

    before = live_objects(gpu)
    worker = vulcam.Worker(model, "compute")
    early = abandon(5)
    assert early > before["Buffer"]
    assert abandon(60) <= early + 4 * MAX_JOBS_IN_FLIGHT  # the staging ring may still grow to its bound
    worker.close()
    assert {kind: count for kind, count in live_objects(gpu).items() if count > before[kind]} == {}
