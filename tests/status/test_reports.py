"""What a failure's report names, how often it is printed, and what `ferry run` makes of it."""

from __future__ import annotations

import random
import re
import signal
import time

from jobs import (
    ACTOR,
    FERRY,
    ON_GPU,
    PROGRAMS,
    Case,
    Job,
    eventually,
    line_of,
    needs_ucx,
    on_gpu,
    on_host,
    run,
)

GRACE = "200ms"
# On a busy machine addr2line can be too slow, and then a report has an offset.
OFFSET = r"status_\w+\+0x\w+"
SITE = rf"\((actor\.c:\d+|{OFFSET})\)"


class Names(Case):
    def test_nccl(self) -> None:
        job = self.joined(2)
        job.tell("nccl 2", [0])
        job.tell("nccl 3", [1])
        job.hear()
        self.assertIn("ncclAllReduce #1 does not match", job.errors())
        self.assertIn("rank 1: ncclAllReduce, count 3, float32, sum", job.errors())

    @on_host
    def test_an_allocation(self) -> None:
        done = run(FERRY, "run", "-n", 2, PROGRAMS / "status_pes", "allocate")
        for call, remark in [("1: shmem_malloc", "allocate"), ("0: shmem_barrier_all", "barrier")]:
            self.assertRegex(done.stderr, f"rank {call}   ({line_of(remark, 'pes.c')}|{OFFSET})")
        self.assertNotIn("allgather", done.stderr)

    @on_gpu
    def test_an_allocation_on_the_gpu(self) -> None:
        done = run(FERRY, "run", "-n", 2, PROGRAMS / "status_gpu_pes")
        self.assertIn("rank 1: nvshmem_malloc   ", done.stderr)
        self.assertIn("rank 0: nvshmem_barrier_all   ", done.stderr)


class OneMachine(Case):
    machines = "1"

    def test_points_to_the_first_call_that_differs(self) -> None:
        job = self.joined(2, FERRY_MACHINES=self.machines)
        job.do("count 5")
        job.tell("other", [0])
        job.tell("sum", [1])
        job.hear()
        job.do("count 5")
        job.tell("sum 2", [0])
        job.tell("sum 3", [1])
        self.assertEqual(job.outcomes(), ["calls do not match"] * 2)
        eventually(job.errors, lambda text: "allreduce #12 does not match" in text)
        self.assertRegex(
            job.errors(),
            f"first called from different lines at #6: rank 0 from ({line_of('other')}|{OFFSET}|another), "
            f"rank 1 from ({line_of('sum')}|{OFFSET}|another)",
        )

    def test_calls_from_the_same_lines_get_no_such_hint(self) -> None:
        job = self.joined(2, FERRY_MACHINES=self.machines)
        job.do("count 5")
        job.tell("sum 2", [0])
        job.tell("other 3", [1])
        self.assertEqual(job.outcomes(), ["calls do not match"] * 2)
        eventually(job.errors, lambda text: "does not match" in text)
        self.assertNotIn("different lines", job.errors())

    def test_a_death_is_printed_once_by_a_process(self) -> None:
        job = self.joined(2, communicators=6, FERRY_MACHINES=self.machines)
        job.signal(signal.SIGKILL, 1)
        for index in range(6):
            job.do(f"use {index}", ranks=[0])
            job.tell("sum", [0])
            self.assertEqual(job.outcomes([0]), ["a rank is gone"])
        eventually(job.errors, lambda text: "has died" in text)
        self.assertEqual(job.errors().count("ferry: rank 0"), 1, job.errors())


@needs_ucx
class TwoMachines(OneMachine):
    machines = "2"


@needs_ucx
class CyclesAcrossMachines(Case):
    def expect_cycle(self, job: Job, *hops: str) -> None:
        self.assertEqual(set(job.outcomes()), {"deadlock"}, job.errors())
        errors = eventually(job.errors, lambda text: "deadlock: ranks wait for each other" in text)
        for hop in hops:
            self.assertRegex(errors, hop.replace(" of ", r" of communicator \w+ "))

    def test_rings_of_messages(self) -> None:
        draw = random.Random(21)
        for size, machines, order in [(2, 2, "receive"), (4, 2, "send"), (5, 3, "receive")]:
            ring = draw.sample(range(size), size)
            with self.subTest(ring=ring, machines=machines, order=order):
                job = self.joined(size, FERRY_MACHINES=str(machines), FERRY_GRACE=GRACE)
                job.do("large")
                name = "send" if order == "send" else "recv"
                pairs = list(zip(ring, ring[1:] + ring[:1]))
                for rank, peer in pairs:
                    job.tell(f"{order} {peer}", [rank])
                self.expect_cycle(
                    job, *(f"rank {a} of waits in {name} {SITE} for rank {b}" for a, b in pairs)
                )

    def test_a_collective_against_a_receive(self) -> None:
        for receiver, sender in [(3, 1), (0, 3), (2, 3)]:
            with self.subTest(receiver=receiver, sender=sender):
                job = self.joined(4, FERRY_MACHINES="2", FERRY_GRACE=GRACE)
                job.do("sum")
                job.tell(f"receive {sender}", [receiver])
                job.tell("sum", [rank for rank in range(4) if rank != receiver])
                self.expect_cycle(
                    job,
                    f"rank {sender} of waits in allreduce #2 {SITE} for rank {receiver}",
                    f"rank {receiver} of waits in recv {SITE} for rank {sender}",
                )

    def test_two_communicators_in_opposite_orders(self) -> None:
        job = self.joined(2, communicators=2, FERRY_MACHINES="2", FERRY_GRACE=GRACE)
        job.do("use 1", ranks=[1])
        if ON_GPU:
            job.do("sum")
            job.do("0:use 1", "1:use 0")
        job.tell("sum")
        self.expect_cycle(
            job, *(f"rank {a} of waits in allreduce #1 {SITE} for rank {1 - a}" for a in (0, 1))
        )

    def test_a_chain_that_ends_at_a_slow_rank_is_no_cycle(self) -> None:
        job = self.joined(4, FERRY_MACHINES="2", FERRY_GRACE="50ms")
        job.tell("receive 2", [0])
        job.tell("receive 3", [2])
        job.tell("sum", [1])
        time.sleep(1)
        for rank, order in [(3, "send 2"), (2, "send 0")]:
            job.tell(order, [rank])
        job.hear([2])
        job.hear([0, 2, 3])
        job.tell("sum", [0, 2, 3])
        self.assertEqual(job.outcomes(), ["ok"] * 4)
        self.assertEqual(job.errors(), "")

    def test_a_rank_that_is_stopped_in_an_exchange_is_no_cycle(self) -> None:
        job = self.joined(2, FERRY_MACHINES="2", FERRY_GRACE="50ms")
        job.tell("swap 0", [1])
        time.sleep(0.4)
        job.signal(signal.SIGSTOP, 1)
        job.tell("swap 1", [0])
        job.tell("swap 1", [0])
        time.sleep(0.6)
        job.signal(signal.SIGCONT, 1)
        self.assertEqual(job.hear(), ["ok"] * 2, job.errors())
        job.tell("swap 0", [1])
        self.assertEqual(job.outcomes(), ["ok"] * 2)
        self.assertEqual(job.errors(), "")


class UnseenFailures(Case):
    def launch_with(self, *orders: str) -> tuple[int, str]:
        done = run(FERRY, "run", "-n", 2, ACTOR, "join", *orders, FERRY_GRACE=GRACE)
        return done.returncode, done.stderr

    def failure_that_rank_0_misses(self) -> list[str]:
        """Rank 1 fails the first communicator, and the second holds rank 0 back until then."""
        return ["join", "1:receive 1", "1:check", "use 1", "sum", "check", "use 0"]

    def test_fails_the_job(self) -> None:
        for ending in ([], ["destroy"]):
            code, errors = self.launch_with(*self.failure_that_rank_0_misses(), *ending)
            self.assertEqual(code, 1, errors)
            self.assertTrue(re.search(r"never saw this error:\nferry: rank 0: \w+", errors), errors)

    def test_a_program_that_looks_decides_for_itself(self) -> None:
        code, errors = self.launch_with(*self.failure_that_rank_0_misses(), "check")
        self.assertEqual(code, 0, errors)

    def test_an_abort_is_no_failure(self) -> None:
        code, errors = self.launch_with("join", "1:abort", "use 1", "sum", "check")
        self.assertEqual((code, errors), (0, ""))

    @on_gpu
    def test_a_deadlock_on_the_streams(self) -> None:
        code, errors = self.launch_with("0:receive 1", "1:receive 0", "sync", "destroy")
        self.assertEqual(code, 1, errors)
        self.assertRegex(errors, "never saw this error:\nferry: rank .: deadlock")
