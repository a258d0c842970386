"""The self-assembly task in NumPy floats, batched over a population and its trials.

It is the tests' oracle and the benchmark's baseline, so it is written to be fast: arrays are
(genome, value, lane), which makes each layer one matrix product, and the large ones are reused.
"""

import numpy as np

RADIUS, RANGE, AXLE, DT, SPEED = 5.8, 50, 10, 0.2, 3.2
FULL_TURN = 2 * np.pi


def logistic(x, out=None):
    """By tanh, which NumPy vectorises and which cannot overflow."""
    out = np.multiply(x, 0.5, out=out)
    np.tanh(out, out=out)
    out *= 0.5
    out += 0.5
    return out


class Network:
    def __init__(self, genes, lanes, inputs=11, hidden=10, outputs=3):
        sizes = [hidden * inputs, hidden * hidden, hidden, hidden, outputs * hidden]
        w, u, bias, tau, v, output_bias = np.split(genes, np.cumsum(sizes), axis=1)
        count = len(genes)
        layers = [w.reshape(count, hidden, inputs), u.reshape(count, hidden, hidden)]
        self.weights = np.concatenate(layers, axis=2)
        self.output_weights = v.reshape(count, outputs, hidden).copy()
        self.output_bias = output_bias[..., None].repeat(lanes, 2)
        self.bias = bias[..., None].repeat(lanes, 2)
        self.rate = (DT / 10 ** (-1 + 2.5 * (tau.clip(-10, 10)[..., None] + 10) / 20)).repeat(
            lanes, 2
        )
        self.sources = np.zeros((count, inputs + hidden, lanes), genes.dtype)
        self.inputs, self.firing = self.sources[:, :inputs], self.sources[:, inputs:]
        self.state, self.scratch = np.zeros_like(self.bias), np.zeros_like(self.bias)
        self.firing[:] = logistic(self.bias)

    def step(self):
        change = np.matmul(self.weights, self.sources, out=self.scratch)
        change -= self.state
        change *= self.rate
        self.state += change
        self.firing[:] = logistic(np.add(self.state, self.bias, out=change), out=change)
        outputs = self.output_weights @ change
        outputs += self.output_bias
        return logistic(outputs, out=outputs)


def wrap_angle(angle):
    return angle - FULL_TURN * np.rint(angle / FULL_TURN)


class World:
    """One block of a `Sample`. A robot's arrays are (genome, side, trial)."""

    def __init__(self, count, start, head_on=False, dtype=np.float32):
        trials = len(start["distance"])
        shape = (count, 2, trials)
        self.side = np.array([[0], [np.pi]], dtype)
        self.x, self.y = np.zeros(shape, dtype), np.zeros(shape, dtype)
        self.x[:, 1] = start["distance"]
        self.heading = np.zeros(shape, dtype) + self.side
        self.heading += start["heading"].reshape(2, trials) * (FULL_TURN / 2**32)
        self.aperture = np.full(shape, 5, np.int8)
        self.in_jaws, self.barrier, self.grasp = np.zeros((3, *shape), bool)
        self.is_live = np.ones((count, 1, trials), bool)
        self.collisions, self.barrier_steps = np.zeros((2, count, 1, trials), np.int16)
        self.head_on_half_angle = 0 if head_on else np.radians(30).item()
        self.sectors = np.arange(8, dtype=np.int8)[:, None, None]
        self.update_bearings()

    def update_bearings(self):
        x, y = self.x[:, 1:] - self.x[:, :1], self.y[:, 1:] - self.y[:, :1]
        self.distance = np.sqrt(x * x + y * y)
        self.bearing = wrap_angle(np.arctan2(y, x) + self.side - self.heading)

    def sense(self, noise, inputs):
        inputs = inputs.reshape(len(inputs), 11, 2, -1)
        bearing = self.bearing * (8 / FULL_TURN) + noise[1] / 45
        half_width = np.minimum(np.arcsin(RADIUS / self.distance) * (8 / FULL_TURN), 0.5)
        first_sector = np.floor(bearing - half_width).astype(np.int8) & 7
        last_sector = np.floor(bearing + half_width).astype(np.int8) & 7
        is_visible = (first_sector[:, None] == self.sectors) | (
            last_sector[:, None] == self.sectors
        )
        reading = (1 - (self.distance + noise[0] - RADIUS) / RANGE).clip(0, 1)
        np.multiply(is_visible, reading[:, None], out=inputs[:, 2:10])
        inputs[:, 0] = self.aperture * np.float32(0.2)
        inputs[:, 1] = self.grasp
        inputs[:, 10] = self.barrier

    def act(self, noise, outputs):
        outputs = outputs.reshape(len(outputs), 3, 2, -1)
        left = (outputs[:, 0] - 0.5) * (noise[2] * (2 * SPEED * DT))
        right = (outputs[:, 1] - 0.5) * (noise[3] * (2 * SPEED * DT))
        turn, travel = (right - left) / AXLE, (left + right) / 2
        heading = self.heading + turn
        x, y = self.x + travel * np.cos(heading), self.y + travel * np.sin(heading)
        overlaps = (x[:, 1:] - x[:, :1]) ** 2 + (y[:, 1:] - y[:, :1]) ** 2 < (2 * RADIUS) ** 2
        self.collisions += self.is_live & overlaps & ~is_set_for_any_robot(self.barrier)
        moves = self.is_live & ~overlaps
        self.x, self.y = np.where(moves, x, self.x), np.where(moves, y, self.y)
        self.heading += turn * moves
        self.update_bearings()

        self.aperture += self.is_live & (outputs[:, 2] < 0.25) & (self.aperture < 5)
        self.aperture -= self.is_live & (outputs[:, 2] > 0.75) & (self.aperture > 0)
        off_centre = np.abs(self.bearing)
        in_jaws = (off_centre < FULL_TURN / 36) & (self.distance < 14)
        self.barrier = in_jaws & np.where(self.in_jaws, self.barrier, self.aperture >= 3)
        self.in_jaws = in_jaws
        is_allowed = off_centre[:, ::-1] >= self.head_on_half_angle
        self.grasp = self.barrier & (self.distance < 12) & (self.aperture <= 1) & is_allowed
        self.barrier_steps += self.is_live & is_set_for_any_robot(self.barrier)
        self.is_live &= ~is_set_for_any_robot(self.grasp) & (self.collisions <= 20)

    def compute_scores(self, steps):
        approach = 1 / (1 + np.arctan(np.maximum(self.distance - 16, 0) / 16))
        count = self.collisions
        collision_factor = np.select([count == 0, count > 20], [1, 0], 1 / (0.5 + np.sqrt(count)))
        success = np.where(
            is_set_for_any_robot(self.grasp), 100, 1 + 29 * (self.barrier_steps / steps)
        )
        return (approach * collision_factor * success)[:, 0]


def is_set_for_any_robot(flags):
    return flags[:, :1] | flags[:, 1:]


def compute_scores(genes, sample):
    """By genome and trial."""
    blocks = []
    for start, noises in zip(sample.starts, sample.noise, strict=True):
        world = World(len(genes), start, sample.head_on)
        network = Network(genes.astype(np.float32), len(start["heading"]))
        for noise in noises.reshape(sample.steps, 4, 2, -1):
            world.sense(noise, network.inputs)
            world.act(noise, network.step())
            if not world.is_live.any():
                break
        blocks.append(world.compute_scores(sample.steps))
    return np.concatenate(blocks, axis=1)[:, : sample.trials]
