"""Complex numbers, Fourier transforms and audio features."""

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, M, N, boolean, c64, c128, check, const, f32, f64, given, i32, refused

raw = tf.raw_ops
signal = tf.signal
AXES = np.array([0, 1, -1, 1j, -1j, -4 + 3j], np.complex64)


@pytest.mark.parametrize("z", [c64(N, 5), c128(N, 5), AXES])
def test_unary(z):
    ops = [tf.math.real, tf.math.imag, tf.math.conj, tf.math.angle, tf.abs, tf.exp, tf.sqrt, tf.square, tf.sign]
    ops += [tf.sin, tf.cos, tf.tan, tf.sinh, tf.cosh, tf.tanh, lambda z: tf.math.rsqrt(z + 5)]
    check(lambda z: [-z, tf.math.log(z), tf.math.reciprocal(z + 5), *(op(z) for op in ops)], z)


def test_binary():
    names = "Add AddV2 Sub Mul Div RealDiv DivNoNan Pow Equal NotEqual"
    check(lambda x, y: [getattr(raw, name)(x=x, y=y) for name in names.split()], c64(N, 1, 3), c64(M, 3))
    check(lambda x, y: [tf.math.divide_no_nan(x, y), x == y, x != y], AXES[:, None], AXES)


def test_construction_and_casts():
    check(lambda x, y: [tf.complex(x, y), tf.complex(x, 0.0), tf.complex(0.0, y)], f32(N, 1), f32(3))
    check(lambda z, i: [tf.cast(z, tf.complex128), tf.cast(z, tf.float64), tf.cast(i, tf.complex64)], c64(N), i32(N))


def test_constants_and_real_factors():
    weights = const(c64(3))
    check(lambda z: z * weights + 2j, c64(N, 3))
    check(lambda z, mask: z * tf.cast(mask, tf.complex64), c64(N, 3), f32(N, 3), max_ops={"Mul": 4})
    check(lambda z, bank: z @ tf.cast(bank, tf.complex64), c64(N, 3), f32(3, M), max_ops={"MatMul": 2})


def test_data_movement():
    def move(z, mask):
        return [
            tf.shape(z), tf.shape_n([z, z[0]]), raw.Size(input=z), raw.Rank(input=z), tf.reshape(z, [-1, 2]),
            tf.squeeze(tf.expand_dims(z, 1), 1), tf.transpose(z), tf.linalg.adjoint(z), tf.tile(z, [1, 2, 1]),
            tf.fill([2], z[0, 0, 0]), raw.ZerosLike(x=z), raw.OnesLike(x=z), tf.broadcast_to(z[0, 0], [2, 4]),
            tf.concat([z, z], 1), raw.Concat(concat_dim=0, values=[z, z]), tf.stack([z, -z]), tf.unstack(z, axis=1),
            tf.split(z, 2, 1), tf.split(z, [1, 3], 2), tf.slice(z, [0, 1, 0], [-1, 2, 3]), z[:, ::-2],
            tf.pad(z, [[0, 0], [1, 0], [0, 2]]), tf.pad(z, [[1, 0]] * 3, constant_values=1j),
            tf.pad(z, [[0, 0], [1, 2], [0, 0]], "REFLECT"), tf.reverse(z, [1]), tf.roll(z, 1, 2),
            raw.Reverse(tensor=z, dims=[True, False, True]), tf.reverse_sequence(z[0], [1, 2, 3, 4], 1, 0),
            raw.Gather(params=z[0], indices=[1]), tf.gather(z, [3, 0], axis=1), tf.gather_nd(z, [[0, 1]]),
            tf.where(mask, z, 1j), raw.Select(condition=mask, x=z[0], y=-z[0]), tf.one_hot([0, 2], 3, z[0, 0, 0], 0j),
            tf.nn.depth_to_space(z[None], 2), tf.nn.space_to_depth(z[..., None], 2),
        ]  # fmt: skip

    check(move, c128(N, 4, 4), boolean(4))


def test_linear_ops():
    def combine(z):
        rows, ids = z[0], [0, 0, 1]
        return [
            tf.add_n([z, z]), tf.nn.bias_add(z, rows[0]), tf.reduce_sum(z, 1), tf.reduce_mean(z, 0), tf.cumsum(z, 2),
            tf.scatter_nd([[1], [1], [0]], rows, [2, 3]), tf.tensor_scatter_nd_update(rows, [[1]], rows[:1]),
            tf.tensor_scatter_nd_add(rows, [[1]], rows[:1]), tf.tensor_scatter_nd_sub(rows, [[1]], rows[:1]),
            tf.math.segment_sum(rows, ids), tf.math.unsorted_segment_sum(rows, ids, 3), raw.Diag(diagonal=rows[0]),
            raw.DiagPart(input=rows), tf.linalg.band_part(z, 1, 0), tf.linalg.diag(rows), tf.linalg.diag_part(z),
            tf.linalg.set_diag(rows, rows[0]), tf.einsum("abc,cd->dab", z, rows), tf.einsum("abb->a", z),
            raw.BatchMatMulV3(x=z, y=z, Tout=z.dtype, adj_x=True),
        ]  # fmt: skip

    check(combine, c64(N, 3, 3))


def test_conjugate_transpose_of_real_numbers():
    check(lambda x: raw.ConjugateTranspose(x=x, perm=[1, 0]), f32(N, 3))


def test_unsupported_op_is_named():
    refused(lambda z: tf.linalg.svd(z, compute_uv=False), c64(3, 3), match="not supported for complex numbers")


@pytest.mark.parametrize("z", [c64(N, 4, 5, 8), c128(8, 2, 7), c64(1, 1, 1)], ids=repr)
def test_complex_transforms(z):
    ops = [signal.fft, signal.ifft, signal.fft2d, signal.ifft2d, signal.fft3d, signal.ifft3d]
    check(lambda z: [op(z) for op in ops], z, opsets=[11, 17, 20], atol=2e-4)


@pytest.mark.parametrize("lengths", [[4, 6, 8], [3, 4, 5], [5, 9, 16], [1, 2, 1]], ids=repr)
def test_real_transforms_crop_and_pad(lengths):
    def transform(x, z):
        forward = [op(x, lengths[-n:]) for n, op in enumerate([signal.rfft, signal.rfft2d, signal.rfft3d], 1)]
        return forward + [op(z, lengths[-n:]) for n, op in enumerate([signal.irfft, signal.irfft2d, signal.irfft3d], 1)]

    check(transform, f32(N, 4, 6, 8), c64(N, 4, 6, 5), opsets=[11, 18], atol=2e-4)


def test_dynamic_lengths():
    length = Dim("L", 8, 2, 15, 400)
    check(lambda x, z: [signal.rfft(x), signal.irfft(z), signal.fft2d(z)], f32(N, length), c64(N, length), atol=2e-4)
    check(lambda x, n: signal.irfft(signal.rfft(x, n), n), f64(N, 9), given([9], [4], [12]))
    check(lambda x: signal.rfft(x, [16]), f32(N, length), opsets=[11, 18])
    refused(signal.fft, c64(N), opset=16, match="opset 17")


@pytest.mark.parametrize("length", [400, 2048, 3000])
def test_long_transforms_are_accurate(length):
    check(signal.rfft, f32(2, length), atol=1e-5 * np.sqrt(length))


def test_transforms_of_an_empty_batch():
    check(lambda x: [signal.irfft(signal.rfft(x, [n]), [n]) for n in (8, 6)], f32(Dim("E", 0, 2), 8))


def test_transform_of_unknown_rank():
    check(signal.fft, c64(N, 2, 6, shape=None))


@pytest.mark.parametrize("fft_length", [64, 50])
def test_stft_round_trip(fft_length):
    def round_trip(audio):
        spectrum = signal.stft(audio, 48, 16, fft_length)
        return tf.abs(spectrum), signal.inverse_stft(spectrum, 48, 16, fft_length, signal.inverse_stft_window_fn(16))

    check(round_trip, f32(N, Dim("L", 200, 48, 131)), opsets=[13, 18], atol=1e-4)


def test_mfcc_pipeline():
    def features(audio):
        power = tf.abs(signal.stft(audio, 200, 80, pad_end=True)) ** 2
        mel = tf.tensordot(power, signal.linear_to_mel_weight_matrix(20, 129, 8000), 1)
        return signal.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1e-6))

    check(features, f32(N, Dim("L", 640, 333)), atol=1e-3)


@pytest.mark.parametrize("squared", [False, True])
def test_audio_spectrogram(squared):
    def spectrogram(audio):
        return raw.AudioSpectrogram(input=audio, window_size=30, stride=11, magnitude_squared=squared)

    check(spectrogram, f32(Dim("L", 100, 30, 29), 2), opsets=[11, 18], atol=1e-4)


def test_mfcc():
    power = f32(2, N, 129, lo=0, hi=9)
    check(lambda x: raw.Mfcc(spectrogram=x, sample_rate=16000), power, atol=1e-4)
    attrs = {"lower_frequency_limit": 300, "upper_frequency_limit": 3000, "filterbank_channel_count": 15}
    check(lambda x, rate: raw.Mfcc(spectrogram=x, sample_rate=rate, **attrs), power, given(8000, 22050), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_magnitude_whose_square_is_out_of_range(dtype):
    limits = np.finfo(dtype)
    parts = np.array([0, limits.tiny * 4, limits.tiny**0.6, 1, limits.max**0.6, limits.max / 4, np.inf], dtype)
    check(lambda re, im: tf.abs(tf.complex(re[:, None], im)), parts, -parts, rtol=1e-6, atol=0)
