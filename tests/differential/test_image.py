"""Resizing, warping, colours and boxes."""

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, H, K, N, W, check, convert, f16, f32, given, i32, run_onnx, u8

raw = tf.raw_ops
CONVENTIONS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
SIZES = given(np.int32([1, 41]), np.int32([9, 2]), np.int32([14, 1]))
RESIZES = ["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"]
KERNELS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]
BOXES = Dim("BOXES", 40, 0, 1)


def resized(op, x, sizes):
    conventions = CONVENTIONS[:2] if op == "ResizeArea" else CONVENTIONS
    return [getattr(raw, op)(images=x, size=size, **convention) for size in sizes for convention in conventions]


@pytest.mark.parametrize("op", RESIZES)
def test_resize_to_fixed_sizes(op):
    sizes = [[12, 20], [18, 70], [3, 5], [1, 1], [6, 10], [7, 13], [4, 25], [11, 19]]
    check(lambda x: resized(op, x, sizes), f32(N, 6, 10, 2))


@pytest.mark.parametrize("op", RESIZES)
def test_resize_to_run_time_sizes(op):
    check(lambda x, size: resized(op, x, [size, tf.shape(x)[1:3] * [2, 4]]), f32(N, H + 1, W + 1, 2), SIZES)


def test_resize_ties_at_many_sizes():
    draw = np.random.default_rng(0)
    images = [draw.random((1, *draw.integers(1, 40, 2), 1), np.float32) for _ in range(100)]
    sizes = [draw.integers(1, 50, 2, np.int32) for _ in images]

    def resize(x, size):
        gaussian = [tf.image.resize(x, size, "gaussian", antialias=antialias) for antialias in (False, True)]
        return gaussian + resized("ResizeNearestNeighbor", x, [size]) + resized("ResizeBicubic", x, [size])

    check(resize, given(*images, shape=[1, None, None, 1]), given(*sizes))
    check(lambda x: resized("ResizeNearestNeighbor", x, [[n, n + 1] for n in range(1, 45)]), f32(1, 7, 14, 1))


@pytest.mark.parametrize("image", [u8(N, 5, 4, 3), i32(N, 5, 4, 3)], ids=["uint8", "int32"])
def test_resize_integers(image):
    check(lambda x: [y for op in RESIZES for y in resized(op, x, [[10, 8], [3, 7]])], image, atol=1e-3)


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic"])
def test_doubling_is_one_resize(method):
    check(lambda x: tf.image.resize(x, tf.shape(x)[1:3] * 2, method), f32(N, H, W, 2), max_ops={"*": 3})


@pytest.mark.parametrize("antialias", [False, True])
def test_scale_and_translate(antialias):
    def resample(x, size, scale):
        shared = {"images": x, "size": size, "scale": scale, "translation": [0.73, -1.5], "antialias": antialias}
        return [raw.ScaleAndTranslate(kernel_type=kernel, **shared) for kernel in KERNELS]

    scales = given(np.float32([0.3, 2.5]), np.float32([1, 0.5]), np.float32([1.7, 0.21]))
    check(resample, f32(N, H + 4, 13, 2), SIZES, scales)


def test_antialiased_resize():
    methods = ["bilinear", "bicubic", "lanczos3", "gaussian"]
    check(lambda x: [tf.image.resize(x, [3, 20], m, antialias=True) for m in methods], u8(N, 11, 9, 3), atol=1e-3)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize("image", [f32(3, H, W, 2), u8(3, 5, 4, 2)], ids=["float32", "uint8"])
def test_crop_and_resize(image, method):
    check(
        lambda x, boxes, sources, size: tf.image.crop_and_resize(x, boxes, sources, size, method, 0.5),
        image,
        f32(BOXES, 4, lo=-0.3, hi=1.3),
        i32(BOXES, lo=0, hi=3),
        SIZES,
        atol=1e-3,
    )


@pytest.mark.parametrize("interpolation", ["NEAREST", "BILINEAR"])
def test_projective_transform(interpolation):
    def warp(x, noise):
        transforms = noise * [2, 2, 9, 2, 2, 9, 0.02, 0.02]
        shared = {"images": x, "output_shape": [7, 6], "interpolation": interpolation}
        return [raw.ImageProjectiveTransformV2(transforms=transforms[:1], **shared)] + [
            raw.ImageProjectiveTransformV3(transforms=transforms, fill_value=3.0, fill_mode=mode, **shared)
            for mode in ["CONSTANT", "NEAREST", "REFLECT", "WRAP"]
        ]

    check(warp, f32(N, H, W, 2), f32(N, 8, lo=-1, hi=1), atol=1e-4)


def test_projective_transform_of_integers_with_ties_and_a_horizon():
    def warp(x):
        transforms = [[1, 0, 0.5, 0, 1, -0.5, 0, 0], [1, 0, 0, 0, 1, 0, -0.5, 0]]
        shared = {"images": x, "transforms": transforms, "output_shape": [4, 4], "fill_value": 9.0}
        return [raw.ImageProjectiveTransformV3(interpolation=kind, **shared) for kind in ["NEAREST", "BILINEAR"]]

    check(warp, u8(2, 4, 4, 1))


@pytest.mark.parametrize(
    "image", [f32(N, H, 4, 3, lo=0, hi=1), f32(2, 9, 9, 3, choices=[0, 0.5, 1])], ids=["any", "greys_and_ties"]
)
def test_colours(image):
    def colours(x):
        adjusted = [tf.image.adjust_hue(x, delta) for delta in (-0.7, 0.2)]
        adjusted += [tf.image.adjust_saturation(x, factor) for factor in (0.4, 3)]
        return [*adjusted, tf.image.adjust_contrast(x, 1.7), tf.image.rgb_to_hsv(x), tf.image.hsv_to_rgb(x)]

    check(colours, image)


def detections(values=f32):
    return values(BOXES, 4, lo=0, hi=1), values(BOXES, lo=-1, hi=1)


def test_non_max_suppression():
    def suppress(boxes, scores, overlap):
        shared = {"boxes": boxes, "scores": scores, "max_output_size": 12}
        return [
            raw.NonMaxSuppression(iou_threshold=0.2, **shared),
            raw.NonMaxSuppressionV2(iou_threshold=overlap, **shared),
            raw.NonMaxSuppressionV3(iou_threshold=overlap, score_threshold=0.3, **shared),
            *raw.NonMaxSuppressionV4(iou_threshold=0.1, score_threshold=0.5, pad_to_max_output_size=True, **shared),
        ]

    check(suppress, *detections(), f32(lo=0.1, hi=0.5))


def test_non_max_suppression_of_half_precision():
    check(lambda boxes, scores: tf.image.non_max_suppression(boxes, scores, 5), *detections(f16))


@pytest.mark.parametrize("pads", [False, True])
def test_soft_non_max_suppression(pads):
    def suppress(boxes, scores, sigma):
        shared = {"boxes": boxes, "scores": scores, "max_output_size": 35, "iou_threshold": 0.3}
        return [
            output
            for softness, threshold in [(sigma, 0.1), (0.0, 0.1), (0.5, -0.8), (sigma * 0, -0.5)]
            for output in raw.NonMaxSuppressionV5(
                score_threshold=threshold, soft_nms_sigma=softness, pad_to_max_output_size=pads, **shared
            )
        ]

    check(suppress, *detections(), f32(lo=0.1, hi=0.5))


@pytest.mark.parametrize("box_sets", [1, 3])
def test_combined_non_max_suppression(box_sets):
    def suppress(boxes, scores):
        return [
            *tf.image.combined_non_max_suppression(boxes, scores, 4, 9, 0.3, -0.2),
            *tf.image.combined_non_max_suppression(boxes, scores, 2, 50, pad_per_class=True, clip_boxes=False),
        ]

    check(suppress, f32(N, 3 * K, box_sets, 4, lo=-0.2, hi=1.2), f32(N, 3 * K, 3, lo=-1, hi=1))


@pytest.mark.parametrize("op", ["SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2"])
def test_sample_distorted_bounding_box(op):
    def sample(size, boxes):
        return list(getattr(raw, op)(image_size=size, bounding_boxes=boxes, min_object_covered=0.5))

    check(sample, np.int32([40, 60, 3]), np.float32([[[0.1, 0.2, 0.6, 0.7]]]), shapes_only=True, warns="random")


def test_sampled_boxes_meet_their_constraints(tmp_path):
    with tf.Graph().as_default() as graph:
        size = tf.compat.v1.placeholder(tf.int32, [3], "size")
        box = [[[0.25, 0.25, 0.75, 0.5]]]
        for _ in range(8):
            tf.image.sample_distorted_bounding_box(size, box, 0, 0.8, [1, 2], [0.2, 0.5], 1000)
    (tmp_path / "sample.pb").write_bytes(graph.as_graph_def().SerializeToString())
    nodes = [op.name for op in graph.get_operations() if op.type == "SampleDistortedBoundingBoxV2"]
    outputs = ",".join(f"{node}:{index}" for node in nodes for index in range(3))
    result = convert([tmp_path / "sample.pb", "--inputs", "size:0", "--outputs", outputs, "-o", tmp_path / "m.onnx"])
    assert result.returncode == 0, result.describe()

    values = run_onnx(tmp_path / "m.onnx", {"size:0": np.int32([80, 120, 3])})
    crops = {(*values[f"{node}:0"][:2], *values[f"{node}:1"][:2]) for node in nodes}
    assert len(crops) > 1
    for top, left, height, width in crops:
        assert 0 <= top <= 80 - height
        assert 0 <= left <= 120 - width
        assert 0.2 <= height * width / (80 * 120) <= 0.5
        assert height <= width <= 2 * height
        assert (min(top + height, 60) - max(top, 20)) * (min(left + width, 60) - max(left, 30)) >= 0.8 * 40 * 30


@pytest.mark.parametrize("op", ["ResizeBilinearGrad", "ResizeBicubicGrad", "ResizeNearestNeighborGrad"])
@pytest.mark.parametrize("corners", [{}, {"align_corners": True}, {"half_pixel_centers": True}], ids=str)
def test_resize_gradient(op, corners):
    def gradient(grads, image):
        source = {"size": tf.shape(image)[1:3]} if "Nearest" in op else {"original_image": image}
        return getattr(tf.raw_ops, op)(grads=grads, **source, **corners)

    check(gradient, f32(N, 2 * H, 3, 2), f32(N, H, W, 2), opsets=(9, 11, 18))
    check(gradient, f32(N, 7, 8, 2), f32(N, 5, 4, 2))
    check(gradient, f32(N, 7, 8, 2, shape=None), f32(N, 5, 4, 2, shape=None))


@pytest.mark.parametrize("op", ["ResizeBilinearGrad", "ResizeBicubicGrad", "ResizeNearestNeighborGrad"])
def test_resize_gradient_keeps_nan_and_infinity_local(op):
    def gradient(grads):
        source = {"size": [9, 8]} if "Nearest" in op else {"original_image": tf.zeros([1, 9, 8, 1])}
        return getattr(tf.raw_ops, op)(grads=grads, **source)

    grads = np.ones([1, 13, 11, 1], np.float32)
    grads[0, 2, 3], grads[0, 10, 7] = np.nan, np.inf
    check(gradient, grads, opsets=(11, 18))
