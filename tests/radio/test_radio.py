"""The sight, range, full and none radio models."""

import signal

import numpy as np
import pytest
from scipy import stats
from support.reference_world import cast_rays
from support.swarms import SMALL, build_experiment

import kinswarm
from kinswarm.hostsim.simulation import open_simulation


def simulate_genomes(overrides):
    return kinswarm.simulate(settings=SMALL | overrides).to_pandas()


def compute_link_matrix(world, state):
    """Return whether each link exists, with the shape (receiver, sender)."""
    count = world.swarm.robots
    if world.radio.model == "sight":
        hits = cast_rays(world, state)[1]
        return np.array([(hits == receiver).any(axis=1) for receiver in range(count)])
    distances = np.linalg.norm(state["places"][None] - state["places"][:, None], axis=-1)
    return distances <= {"range": world.radio.range, "full": np.inf, "none": -1}[world.radio.model]


@pytest.mark.parametrize("model", ["sight", "range", "full", "none"])
def test_genome_lists_and_parents_follow_model_links(model):
    overrides = {"radio.model": model, "evolution.lifetime": 7}
    overrides |= {"radio.range": 33} if model == "range" else {}
    world, genomes = build_experiment(overrides), simulate_genomes(overrides)
    with open_simulation(world) as simulation:
        for depth in range(5):
            received = np.eye(30, dtype=bool)
            for _ in range(7):
                received |= compute_link_matrix(world, simulation.swarm.take_snapshot())
                simulation.swarm.advance(1)
            assert genomes[genomes.depth == depth].listed.tolist() == received.sum(axis=1).tolist()
            senders = genomes.robot[genomes[genomes.depth == depth + 1].parent]
            assert received[np.arange(30), senders].all()


@pytest.mark.parametrize("model", ["range", "full"])
@pytest.mark.parametrize(("loss", "lifetime"), [(0.3, 1), (0.9, 5)])
def test_packet_losses_are_independent(model, loss, lifetime):
    overrides = {"radio.model": model, "radio.loss": loss}
    overrides |= {"radio.range": 200} if model == "range" else {}
    received = (
        simulate_genomes(
            overrides | {"evolution.lifetime": lifetime, "evolution.generations": 200}
        ).listed
        - 1
    )
    expected = stats.binom(29, 1 - loss**lifetime)
    assert received.mean() == pytest.approx(expected.mean(), abs=0.15)
    assert received.std() == pytest.approx(expected.std(), rel=0.05)


def test_total_loss_equals_no_communication():
    assert simulate_genomes({"radio.loss": 1}).equals(simulate_genomes({"radio.model": "none"}))


def test_list_overflow_is_counted_and_warns():
    with pytest.warns(kinswarm.ListOverflowWarning):
        genomes = simulate_genomes({"radio.model": "full", "evolution.list_capacity": 8})
    assert set(zip(genomes.listed, genomes.overflow, strict=True)) == {(8, 22)}


@pytest.mark.parametrize(
    "overrides",
    [
        {"swarm.robots": 6000, "arena.diameter": 5253},
        {"swarm.robots": 3000, "arena.diameter": 959},
        {"swarm.robots": 3000, "arena.diameter": 3700, "radio.model": "range", "radio.range": 200},
    ],
)
def test_default_list_capacity_suffices_in_large_swarms(overrides):
    overrides = overrides | {"evolution.lifetime": 200, "evolution.generations": 8}
    assert (
        simulate_genomes(overrides).listed.max()
        < build_experiment(overrides).evolution.list_capacity
        < 3000
    )


def test_signal_interrupts_long_step_with_few_deliveries():
    overrides = {"swarm.robots": 700, "arena.diameter": 959, "evolution.lifetime": 10_000}
    overrides |= {"radio.model": "full", "radio.loss": 0.999, "evolution.list_capacity": 2}
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with (
            open_simulation(build_experiment(overrides)) as simulation,
            pytest.raises(KeyboardInterrupt),
        ):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)  # of this process's own CPU time
            simulation.swarm.advance(1)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
    assert simulation.swarm.steps == 0
