"""How many pairs an evaluation takes and what it concludes, on simulated timings."""

import asyncio
import math
from random import Random
from statistics import mean

import pytest

from evolog.analysis.speedups import speedup
from evolog.engine.tasks.timing.cores import hold_cores
from evolog.engine.tasks.timing.pairs import MAX_PAIRS, Timer
from evolog.sandbox import Result


class Machine:
    """Its speed drifts, one run in twenty is disturbed, and the second run of a pair has an advantage."""

    def __init__(self, noise, seed=0):
        self.rng, self.noise, self.drift, self.runs = Random(seed), noise, 0.0, 0

    def program(self, seconds):
        async def run():
            self.runs += 1
            self.drift = 0.98 * self.drift + self.rng.gauss(0, self.noise / 3)
            disturbance = self.rng.uniform(0, 1) * (self.rng.random() < 0.05) + self.noise / 2 * (self.runs % 2)
            return Result("ok", seconds=seconds * math.exp(self.drift + disturbance + self.rng.gauss(0, self.noise)))

        return run


async def timed(machine, gain, rule, count=100):
    timer, original = Timer(), machine.program(0.1)
    await timer.measure(original, original, 0, timer.is_precise)
    return [await timer.measure(original, machine.program(0.1 / gain), seed, rule(timer)) for seed in range(count)]


@pytest.mark.parametrize("gain", [1, 1.05, 20])
async def test_a_confirmation_is_unbiased(gain):
    evaluations = await timed(Machine(0.04), gain, lambda timer: timer.is_precise)
    assert mean(map(speedup, evaluations)) == pytest.approx(gain, rel=0.005)
    assert max(map(len, evaluations)) <= MAX_PAIRS


@pytest.mark.parametrize("noise", [0.005, 0.05])
@pytest.mark.parametrize("gain, best", [(0.6, 1), (1.2, 2)])
async def test_a_plainly_slower_candidate_costs_at_most_three_pairs(noise, gain, best):
    counts = [len(pairs) for pairs in await timed(Machine(noise), gain, lambda timer: timer.screening(best))]
    assert sum(count > 3 for count in counts) <= 2 and mean(counts) < 2.3


async def test_screening_rarely_loses_a_small_gain():
    evaluations = await timed(Machine(0.03), 1.05, lambda timer: timer.screening(1))
    assert sum(speedup(pairs) <= 1 for pairs in evaluations) <= 3


async def test_a_quiet_machine_or_a_long_benchmark_takes_few_pairs():
    assert mean(map(len, await timed(Machine(0.002), 1, lambda timer: timer.is_precise, 30))) <= 6
    timer, slow = Timer(), Machine(0.1).program(60)
    assert len(await timer.measure(slow, slow, 0, timer.is_precise)) == 3


@pytest.mark.parametrize(
    "on_bench, on_holdout, least, most", [(10, 1, 0, 0), (10, 1.5, 50, 50), (1.06, 1.06, 46, 50), (1.06, 1, 0, 2)]
)
async def test_a_gain_carries_over_only_if_the_holdout_shows_it(on_bench, on_holdout, least, most):
    machine = Machine(0.03)
    rival, candidate = machine.program(0.1), machine.program(0.1 / on_holdout)
    assert least <= sum([await Timer().carries_over(rival, candidate, seed, on_bench) for seed in range(50)]) <= most


async def test_timing_waits_for_other_work_and_then_comes_before_later_work():
    order, release = [], asyncio.Event()

    async def hold(name, alone):
        async with hold_cores(alone):
            order.append(name)
            await release.wait()
            order.append(f"{name} ends")

    async with asyncio.TaskGroup() as group:
        for name, alone in (("test", False), ("build", False), ("timing", True), ("later", False)):
            group.create_task(hold(name, alone))
            await asyncio.sleep(0)
        assert order == ["test", "build"]
        release.set()
    assert order[4:] == ["timing", "timing ends", "later", "later ends"]
