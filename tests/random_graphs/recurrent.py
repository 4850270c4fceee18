"""A recipe for LSTM, GRU and plain cells in a while loop: masked, backwards and bidirectional too."""

import numpy as np
import tensorflow as tf

from .builder import Kind, require


class _Cell:
    """`step` maps an input and the states, the first of which is the output, to the next states."""

    def __init__(self, g, width):
        self.units = g.randint(1, 3)
        self.step, gates, self.state_count = g.choice([(self._lstm, 4, 2), (self._gru, 3, 1), (self._plain, 1, 1)])
        self.kernel, self.recurrent_kernel = (
            g.constant(tf.float32, [rows, gates * self.units]) / np.float32(2 * rows) for rows in (width, self.units)
        )
        self.bias = g.constant(tf.float32, [gates * self.units])
        self.gate = g.choice([tf.sigmoid] * 3 + [lambda a: tf.clip_by_value(0.2 * a + 0.5, 0, 1)])
        self.squash = g.choice([tf.tanh] * 4 + [tf.nn.relu, tf.nn.softsign, tf.sin])
        self.style, self.start = g.randrange(3), g.choice([0.0, 0.0, 0.5])

    def _sum(self, x, h):
        if self.style == 0:
            return tf.concat([x, h], 1) @ np.concatenate([self.kernel, self.recurrent_kernel]) + self.bias
        return tf.nn.bias_add(x @ self.kernel + h @ self.recurrent_kernel, self.bias)

    def _plain(self, x, h):
        return [self.squash(self._sum(x, h))]

    def _lstm(self, x, h, c):
        i, f, candidate, o = tf.split(self._sum(x, h), 4, 1)
        if self.style == 1:  # A peephole, and TF1's forget bias.
            f = f + c * self.bias[: self.units] + 1
        c = self.gate(f) * c + self.gate(i) * self.squash(candidate)
        return [self.gate(o) * self.squash(c), c]

    def _gru(self, x, h):
        xz, xr, xn = tf.split(x @ self.kernel + self.bias, 3, 1)
        wz, wr, wn = np.split(self.recurrent_kernel, 3, 1)
        z, r = self.gate(xz + h @ wz), self.gate(xr + h @ wr)
        n = self.squash(xn + (r * (h @ wn + 0.25) if self.style else (r * h) @ wn))
        return [(1 - z) * h + z * n if self.style == 2 else z * h + (1 - z) * n]


def _unroll(cell, steps, mask, zeroes_masked):
    """Returns every step's output and the final states. `steps` is time-major, and mask(i) flags its rows."""
    count, batch = tf.shape(steps)[0], tf.shape(steps)[1]

    def advance(i, history, *states):
        updated = cell.step(steps[i], *states)
        output = updated[0]
        if mask is not None:
            active = mask(i)[:, None]
            updated = [tf.where(active, new, old) for new, old in zip(updated, states, strict=True)]
            output = tf.where(active, output, tf.zeros_like(output)) if zeroes_masked else updated[0]
        return [i + 1, history.write(i, output), *(tf.ensure_shape(state, [None, cell.units]) for state in updated)]

    history = tf.TensorArray(tf.float32, count, element_shape=[None, cell.units])
    states = [tf.fill([batch, cell.units], cell.start)] * cell.state_count
    invariants = [tf.TensorShape([]), tf.TensorShape(None), *[tf.TensorShape([None, cell.units])] * len(states)]
    _, history, *states = tf.while_loop(
        lambda i, *_: i < count, advance, [tf.constant(0), history, *states], invariants
    )
    return history.stack(), states


def recurrent(g, x):
    # Eager TensorFlow cannot stack no steps.
    require(x.dtype == tf.float32 and x.rank == 3 and min(x.dims[1]) > 0)
    width = x.size(-1)
    cells = [(_Cell(g, width), backwards) for backwards in g.choice([[False], [False], [True], [False, True]])]
    masking = g.choice([None, None, "flags", "lengths"]) if x.exact else None
    zeroes_masked, result = g.chance(), g.choice(["all", "all", "last", "state"])

    def one_direction(a, cell, backwards):
        steps = tf.transpose(tf.ensure_shape(a, [None, None, width]), [1, 0, 2])
        steps = tf.reverse(steps, [0]) if backwards else steps
        mask = None
        if masking:
            flags = steps[:, :, 0] > -0.5
            lengths = tf.reduce_sum(tf.cast(flags, tf.int32), 0)
            mask = (lambda i: flags[i]) if masking == "flags" else (lambda i: i < lengths)
        outputs, states = _unroll(cell, steps, mask, zeroes_masked)
        if result == "all":
            return tf.transpose(tf.reverse(outputs, [0]) if backwards else outputs, [1, 0, 2])
        return outputs[-1] if result == "last" else states[-1]

    return g.apply(Kind.ROUNDED, lambda a: tf.concat([one_direction(a, *cell) for cell in cells], -1), x)
