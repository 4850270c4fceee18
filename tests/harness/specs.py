"""Descriptions of a check's inputs: the type and shape to declare, and the value for each run."""

import functools
import itertools
import operator

import numpy as np
import tensorflow as tf

_INFER = object()  # The default of `shape=`, where None means an unknown rank.
_WORDS = ("", "a", "Bc", "tensor", "FLOW", "two words", "42")


def _arithmetic(op):
    def forward(self, other):
        return _DerivedDim(op, self, other)

    def backward(self, other):
        return _DerivedDim(op, other, self)

    return forward, backward


class Dim:
    """A dimension that is declared unknown, and takes its sizes in turn, one for each run."""

    def __init__(self, name, *sizes):
        self.name, self.sizes = name, sizes or (3, 1, 2)
        if len(set(self.sizes)) < 2:
            raise ValueError(f"dimension {name} needs two sizes or more, to catch a size that is baked in")
        self.runs = len(self.sizes)

    def size(self, run):
        return self.sizes[run % self.runs]

    def __repr__(self):
        return self.name

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)

    def __neg__(self):
        return 0 - self


class _DerivedDim(Dim):
    def __init__(self, op, left, right):
        self.name = f"{op.__name__}({left},{right})"
        self.runs = _runs([left, right])
        self.op, self.left, self.right = op, left, right

    def size(self, run):
        return self.op(_at(self.left, run), _at(self.right, run))


N, M, K = Dim("N", 3, 1, 2), Dim("M", 4, 1, 5), Dim("K", 2, 1, 6)
H, W, T = Dim("H", 7, 1, 4), Dim("W", 6, 1, 9), Dim("T", 5, 1, 3)


def _at(number, run):
    return number.size(run) if isinstance(number, Dim) else number


def _runs(numbers):
    return max((number.runs for number in numbers if isinstance(number, Dim)), default=1)


class Input:
    """Has `dtype`, the declared `shape`, the number of `runs` that it needs, and `value(run, rng)`."""


class RandomInput(Input):
    """Seeded values in [lo, hi): by default [-2, 2) for floats, [-9, 10) for integers and [0, 20) if unsigned."""

    def __init__(self, dtype, *dims, lo=None, hi=None, nonzero=False, choices=None, shape=_INFER):
        if any(dim is None for dim in dims):
            raise ValueError("write a dynamic dimension as N or Dim(...), which has sizes, in place of None")
        self.dtype, self.dims = tf.as_dtype(dtype), dims
        self.shape = [None if isinstance(dim, Dim) else dim for dim in dims] if shape is _INFER else shape
        low, high = (0, 20) if self.dtype.is_unsigned else (-9, 10) if self.dtype.is_integer else (-2, 2)
        self.lo, self.hi = low if lo is None else lo, high if hi is None else hi
        self.nonzero = nonzero
        self.choices = {tf.string: _WORDS, tf.bool: (False, True)}.get(self.dtype) if choices is None else choices
        self.runs = _runs([*dims, lo, hi])

    def value(self, run, rng):
        shape = [_at(dim, run) for dim in self.dims]
        dtype = self.dtype.as_numpy_dtype
        if self.choices is not None:
            picks = rng.integers(len(self.choices), size=shape)
            return np.asarray(np.array(self.choices, dtype)[picks], dtype)
        lo, hi = _at(self.lo, run), _at(self.hi, run)
        if 0 in shape:
            return np.zeros(shape, dtype)
        if self.dtype.is_integer:
            values = rng.integers(lo, hi, shape, dtype)
            return np.where(values == 0, hi - 1 or lo, values).astype(dtype) if self.nonzero else np.asarray(values)
        values = rng.uniform(lo, hi, shape)
        if self.nonzero:
            values = np.copysign(np.maximum(np.abs(values), (hi - lo) / 20), values)
        if self.dtype.is_complex:
            values = values + 1j * rng.uniform(lo, hi, shape)
        return np.asarray(values).astype(dtype)

    def __repr__(self):
        return f"{self.dtype.name}{list(self.dims)}"


class GivenInput(Input):
    """Explicit values, one for each run. Dimensions in which they differ are declared unknown."""

    def __init__(self, *values, shape=_INFER):
        self.values = [_as_array(value) for value in values]
        self.dtype, self.runs = tf.as_dtype(self.values[0].dtype), len(values)
        shapes = [value.shape for value in self.values]
        if shape is not _INFER:
            self.shape = shape
        elif len({len(each) for each in shapes}) > 1:
            self.shape = None
        else:
            self.shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]

    def value(self, run, rng):
        return self.values[run % self.runs]

    def __repr__(self):
        return f"{self.dtype.name}{self.shape}"


def _as_array(value):
    """Python numbers get TensorFlow's default types, int32 and float32."""
    array = np.asarray(value if isinstance(value, np.ndarray | np.generic) else tf.constant(value))
    return array.astype(object) if array.dtype.kind in "SU" else array


tensor, given = RandomInput, GivenInput
f16, bf16, f32, f64 = (functools.partial(tensor, t) for t in (tf.float16, tf.bfloat16, tf.float32, tf.float64))
i8, i16, i32, i64 = (functools.partial(tensor, t) for t in (tf.int8, tf.int16, tf.int32, tf.int64))
u8, u16, u32, u64 = (functools.partial(tensor, t) for t in (tf.uint8, tf.uint16, tf.uint32, tf.uint64))
c64, c128, boolean, string = (functools.partial(tensor, t) for t in (tf.complex64, tf.complex128, tf.bool, tf.string))

_constant_seeds = itertools.count()


def reseed_constants():
    """Makes a test's constants independent of the tests that ran before it."""
    global _constant_seeds
    _constant_seeds = itertools.count()


def const(spec):
    """Returns an array for a spec. Each call draws new values, so that swapped operands show."""
    return spec.value(0, np.random.default_rng([1, next(_constant_seeds)]))


def as_inputs(values):
    return [value if isinstance(value, Input) else given(value) for value in values]


def draw_runs(inputs):
    """Returns, for each run, the value of each input."""
    rng = np.random.default_rng(0)
    return [[spec.value(run, rng) for spec in inputs] for run in range(max((s.runs for s in inputs), default=1))]
