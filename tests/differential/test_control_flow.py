"""If, Case and While, and the lists that loops read and write."""

import numpy as np
import pytest
import tensorflow as tf

from harness import Dim, M, N, boolean, c64, check, check_v1, const, f32, given, i32, op_counts, refused, tensor

STEPS = Dim("S", 0, 1, 4)
NO_SEQUENCES = {"SequenceInsert": 0, "SequenceAt": 0}


def counts(*values):
    return given(*(np.int32(value) for value in values or (0, 1, 4)))


def flags():
    return given(np.bool_(True), np.bool_(False))


def repeat(n, body, *state, **options):
    """Runs `state = body(i, *state)` n times."""

    def step(i, *values):
        results = body(i, *values)
        return (i + 1, *(results if isinstance(results, tuple) else (results,)))

    results = tf.while_loop(lambda i, *_: i < n, step, (0, *state), **options)[1:]
    return results if len(results) > 1 else results[0]


@pytest.mark.parametrize("checker", [check, check_v1])
def test_cond_with_branches_of_different_shapes(checker):
    checker(lambda p, x: tf.cond(p, lambda: x + 1, lambda: x[1:, :2]), flags(), f32(N, 3), opsets=(11, 18))


def test_constant_predicate_leaves_the_taken_branch():
    def fn(x):
        return tf.cond(tf.shape(x)[1] > 2, lambda: x * 2, lambda: tf.linalg.svd(x)[0][None])

    check(fn, f32(N, 3, shape=[None, 3]), max_ops={"If": 0})


@pytest.mark.parametrize(
    "predicate",
    [
        given(np.int32(0), np.int32(-3)),
        given(np.float32(0), np.float32(0.5)),
        given(np.zeros(0, bool), np.zeros(2, bool), shape=[None]),
        given(np.bool_(False), np.bool_(True), np.zeros(1, bool), np.ones((0, 2), bool), shape=None),
    ],
)
def test_predicates_of_any_type(predicate):
    def fn(p, x):
        branches = [tf.function(f).get_concrete_function(x) for f in (lambda v: v + 1, lambda v: v * 3)]
        return tf.raw_ops.If(cond=p, input=[x], Tout=[tf.float32], then_branch=branches[0], else_branch=branches[1])

    check(fn, predicate, f32(3))


def test_cond_with_random_branch():
    def fn(p, x):
        return tf.cond(p, lambda: x + tf.floor(tf.random.uniform([3])), lambda: -x)

    check(fn, flags(), f32(N, 3), warns="random")


def test_case_takes_the_last_branch_out_of_range():
    def fn(i, x):
        return tf.switch_case(i, [lambda k=k: x * k + 1 for k in range(5)])

    check(fn, counts(-1, 0, 1, 2, 3, 4, 9), f32(N, 2), opsets=(9, 18))


def test_stateful_case_and_while():
    scale = tf.Variable(3.0)

    def fn(i, x):
        return repeat(i, lambda _, v: tf.switch_case(i, [lambda: v, lambda: v + scale, lambda: v * scale]), x)

    check(fn, counts(), f32(N, 2))


def test_complex_values_cross_regions():
    def fn(n, z):
        z = repeat(n, lambda i, v: tf.cond(i > 1, lambda: v * z, lambda: v + 1j), z)
        return tf.map_fn(lambda row: row * row, z)

    check(fn, counts(), c64(N, 2))


def test_table_is_read_in_a_loop():
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(tf.constant([0, 1, 2], tf.int64), tf.constant([1, 2, 7], tf.int64)), 0
    )
    check(lambda n, x: repeat(n, lambda _, v: table.lookup(v), tf.cast(x, tf.int64)), counts(), i32(N, lo=0, hi=4))


@pytest.mark.parametrize(
    ("holds", "step"),
    [(tf.less, 1), (tf.less, 3), (tf.less_equal, 2), (tf.greater, -2), (tf.greater_equal, -1)],
)
def test_counter_gives_a_trip_count(holds, step):
    def fn(start, limit, x):
        body = lambda i, v: (i + step, v * 0.5 + tf.cast(i, tf.float32))
        return tf.while_loop(lambda i, _: holds(i, limit), body, (start, x))

    comparisons = dict.fromkeys(["Less", "LessOrEqual", "Greater", "GreaterOrEqual"], 0)
    check(fn, counts(0, 3, 3, -4, 7, 2), counts(0, 4, 2, 5, -2, 8), f32(2), max_ops=comparisons)


@pytest.mark.parametrize("checker", [check, check_v1])
def test_loop_that_stops_on_its_data(checker):
    def fn(x):
        def body(i, v, out):
            return i + 1, v * 2, out.write(i, v)

        out = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[2])
        i, v, out = tf.while_loop(lambda _, v, __: tf.reduce_sum(v) < 20, body, (0, x, out))
        return i, v, out.stack()

    checker(fn, given(*np.float32([[30, 1], [10, 1], [1, 0.5]])), opsets=(11, 18), max_ops=NO_SEQUENCES)


def test_limit_that_the_loop_changes_is_not_a_trip_count():
    check(lambda n: tf.while_loop(lambda i, m: i < m, lambda i, m: (i + 1, m - 1), (0, n)), counts(0, 1, 7))


def test_cache_grows_from_empty():
    def fn(n, x):
        def body(i, cache):
            last = tf.cond(i > 0, lambda: cache[:, -1], lambda: x)
            return tf.concat([cache, last[:, None] * 2], 1)

        empty = tf.zeros([tf.shape(x)[0], 0, 3])
        cache = repeat(n, body, empty, shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, None, 3])))
        return cache, tf.shape(cache)

    check(fn, counts(), f32(N, 3))


def test_invariant_that_would_fail_stays_in_the_loop():
    check(lambda x: repeat(tf.shape(x)[0], lambda i, total: total + x[0] * x[i], tf.zeros([2])), f32(STEPS, 2))


@pytest.mark.parametrize("checker", [check, check_v1])
def test_map_fn_and_scan_use_scan_outputs(checker):
    def fn(x):
        return tf.map_fn(lambda row: row * 2, x), tf.scan(lambda a, row: a * 0.5 + row, x, tf.ones([3]))

    checker(fn, f32(STEPS, 3), opsets=(9, 11, 18), max_ops=NO_SEQUENCES)


def test_reversed_scan_and_folds():
    def fn(x):
        step = lambda a, row: a * 0.5 + row
        return tf.scan(step, x, reverse=True), tf.scan(step, x), tf.foldl(step, x), tf.foldr(step, x)

    check(fn, f32(N, M), opsets=(11, 18), max_ops=NO_SEQUENCES)


def test_zero_iterations_keep_a_run_time_element_shape():
    def fn(n, x):
        shape = tf.shape(x)
        empty = tf.raw_ops.TensorListReserve(element_shape=shape, num_elements=n, element_dtype=tf.float32)
        full = repeat(n, lambda i, out: tf.raw_ops.TensorListSetItem(input_handle=out, index=i, item=x + 1), empty)
        return tf.raw_ops.TensorListStack(input_handle=full, element_shape=shape, element_dtype=tf.float32)

    check(fn, counts(0, 0, 3), f32(N, M), max_ops=NO_SEQUENCES)


@pytest.mark.parametrize("position", [lambda i: i, lambda i: 4 - i, lambda i: i // 2, lambda _: 0])
def test_unwritten_elements_are_zeros(position):
    def fn(n, x):
        out = tf.TensorArray(tf.float32, 5, element_shape=[2])
        return repeat(n, lambda i, out: out.write(position(i), x[i]), out).stack()

    check(fn, counts(), f32(4, 2), max_ops=NO_SEQUENCES)


def test_list_of_one_element_keeps_the_last_write():
    def fn(n, x):
        return repeat(n, lambda i, out: out.write(0, x[i]), tf.TensorArray(tf.float32, 1, element_shape=[2])).stack()

    check(fn, counts(), f32(4, 2), max_ops=NO_SEQUENCES)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.int64, tf.uint8, tf.bool, tf.string])
@pytest.mark.parametrize("position", [lambda i: i, lambda i: i // 2], ids=["latest", "anywhere"])
def test_list_that_the_loop_reads_and_writes(dtype, position):
    def fn(n, x):
        out = tf.TensorArray(dtype, n + 2, clear_after_read=False).write(0, x)
        return repeat(n, lambda i, out: out.write(i + 1, tf.reverse(out.read(position(i)), [0])), out).stack()

    check(fn, counts(), tensor(dtype, N, 2), opsets=(13, 18))


def test_sequences_name_the_opset_that_they_need():
    def fn(n, x):
        out = tf.TensorArray(tf.float32, n + 1, clear_after_read=False).write(0, x)
        return repeat(n, lambda i, out: out.write(i + 1, out.read(i // 2) * 2), out).stack()

    refused(fn, counts(), f32(2), opset=11, match="opset 13")


@pytest.mark.parametrize("checker", [check, check_v1])
def test_pieces_of_different_lengths_concatenate(checker):
    def fn(n, x):
        out = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None, 2])
        out = repeat(n, lambda i, out: out.write(i, x[:i]), out)
        return out.concat(), out.size()

    checker(fn, counts(), f32(5, 2))


def test_loop_changes_the_shape_of_elements():
    def fn(n, x):
        out = tf.TensorArray(tf.float32, 2, infer_shape=False, clear_after_read=False).write(0, x).write(1, x)
        last = repeat(n, lambda _, out: out.write(1, tf.concat([out.read(1), x], 0)), out).read(1)
        return last, tf.shape(last)

    check(fn, counts(), f32(2, 3))


def test_list_grows_through_nested_loops_and_branches():
    def fn(n, keep):
        def inner(j, out):
            return tf.cond(keep[j], lambda: out.write(out.size(), [j, out.size()]), lambda: out)

        out = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[2])
        return repeat(n, lambda i, out: repeat(i + 1, inner, out), out).stack()

    check(fn, counts(), boolean(4))


def test_nested_map_fn():
    check(lambda x: tf.map_fn(lambda m: tf.map_fn(tf.cumsum, m), x), f32(N, M, 3), max_ops=NO_SEQUENCES)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.int8])
def test_map_fn_over_ragged_rows(dtype):
    def fn(values):
        rows = tf.RaggedTensor.from_row_lengths(values, [2, 0, 3], validate=False)
        mapped = tf.map_fn(lambda row: tf.concat([row, row * 2], 0), rows)
        return mapped.values, mapped.row_splits

    check(fn, tensor(dtype, 5, 3))


def test_writes_at_constant_positions_need_no_sequence():
    def fn(x, i):
        out = tf.TensorArray(tf.float32, 1, dynamic_size=True, clear_after_read=False).write(0, x).write(2, -x)
        return out.stack(), out.concat(), out.read(1), out.read(i), out.gather([2, 0]), out.size()

    check(fn, f32(N, 2), counts(0, 1, 2), opsets=(9, 18))


def test_push_pop_and_resize():
    def fn(n, x):
        ops, like = tf.raw_ops, {"element_shape": [2], "element_dtype": tf.float32}
        stack = ops.EmptyTensorList(max_num_elements=-1, **like)
        stack = repeat(n, lambda i, out: ops.TensorListPushBack(input_handle=out, tensor=x[i]), stack)
        pushed = ops.TensorListPushBack(input_handle=stack, tensor=x[0] * 2)
        popped, top = ops.TensorListPopBack(input_handle=pushed, **like)
        lists = [stack, popped, ops.TensorListResize(input_handle=pushed, size=3)]
        shape = ops.TensorListElementShape(input_handle=popped, shape_type=tf.int64)
        return top, shape, [ops.TensorListStack(input_handle=each, **like) for each in lists]

    check(fn, counts(), f32(4, 2))


def test_scatter_and_gather():
    def fn(x, indices):
        ops, like = tf.raw_ops, {"element_shape": [2], "element_dtype": tf.float32}
        first = ops.TensorListScatterV2(tensor=x, indices=indices, element_shape=[2], num_elements=-1)
        second = ops.TensorListScatterIntoExistingList(input_handle=first, tensor=-x, indices=indices + 1)
        return [
            (
                ops.TensorListStack(input_handle=each, **like),
                ops.TensorListGather(input_handle=each, indices=indices, **like),
            )
            for each in (first, second)
        ]

    check(fn, f32(3, 2), given(*np.int32([[0, 1, 2], [5, 0, 2]])))


@pytest.mark.parametrize("is_constant", [True, False])
def test_split_and_concat_with_lengths(is_constant):
    def fn(x, lengths):
        pieces = tf.raw_ops.TensorListSplit(
            tensor=x, element_shape=[-1, 2], lengths=[1, 0, 3] if is_constant else lengths
        )
        like = {"input_handle": pieces, "element_shape": [-1, 2], "element_dtype": tf.float32}
        joined = tf.raw_ops.TensorListConcatV2(leading_dims=np.zeros(0, np.int64), **like)
        return joined, tf.raw_ops.TensorListGetItem(index=0, **like), lengths

    check(fn, f32(4, 2), given(np.int64([4]), np.int64([0, 3, 1]), shape=[None]))


def test_unused_state_and_invariants_leave_the_loop():
    def fn(n, x):
        return repeat(n, lambda _, v, unused: (v + tf.exp(x), tf.sin(unused)), x, x)[0]

    model = check(fn, counts(), f32(N, 2), max_ops={"Sin": 0})
    assert op_counts(model)["Exp"] == 1


def test_greedy_decoding_as_autograph_writes_it():
    embedding, projection = const(f32(5, 3)), const(f32(3, 5))

    @tf.function
    def decode(n, token):
        tokens = tf.TensorArray(tf.int32, 0, dynamic_size=True).write(0, token)
        state = tf.zeros([3])
        for i in tf.range(n):
            state = tf.tanh(state + tf.gather(embedding, token))
            token = tf.argmax(tf.linalg.matvec(projection, state, transpose_a=True), output_type=tf.int32)
            tokens = tokens.write(i + 1, token)
            if token == 0:
                break
        return tokens.stack()

    check(lambda n, token: decode(n, token), counts(0, 1, 6, 6), counts(1, 2, 3, 4), max_ops=NO_SEQUENCES)


def test_map_fn_of_unknown_rank():
    check(lambda x: tf.map_fn(lambda row: row + 1, x), given(np.ones(2, "f"), np.ones((1, 3), "f"), shape=None))


def test_state_changes_rank():
    def fn(n, x):
        return repeat(n, lambda _, v: tf.stack([v, v]), x, shape_invariants=(tf.TensorShape([]), tf.TensorShape(None)))

    check(fn, counts(), f32(2))


def test_swapped_and_repeated_state():
    check(lambda n, x, y: repeat(n, lambda _, a, b, c: (b, a, a), x, y, y), counts(0, 1, 2, 3), f32(N, 2), f32(N, 2))


def test_loop_that_never_runs_leaves_nothing():
    check(lambda x: repeat(0, lambda _, v: v * 2, x + 1), f32(N), max_ops={"Loop": 0})


def test_list_filled_by_two_loops():
    def fn(n, x):
        out = repeat(n, lambda i, out: out.write(i, x), tf.TensorArray(tf.float32, 6))
        return repeat(2, lambda i, out: out.write(4 + i, -x), out).stack()

    check(fn, counts(), f32(N, 2))


def test_gradient_through_a_loop():
    def fn(n, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = repeat(n, lambda _, v: tf.sin(v) * x, x)
        return tape.gradient(y, x)

    check(fn, counts(), f32(3))


@pytest.mark.parametrize(("stride", "holds"), [(2, tf.less), (1, tf.less_equal), (-3, tf.greater)])
def test_counter_with_limits_far_apart(stride, holds):
    def run(start, limit):
        return tf.while_loop(lambda i: holds(i, limit), lambda i: [i + stride], [start], maximum_iterations=3)

    largest = np.iinfo(np.int64).max
    starts, limits = [0, -1, 5, largest - 9, 7], [largest, largest, -largest - 1, largest - 6, 7]
    check(run, given(*np.int64(starts)), given(*np.int64(limits)), opsets=(11, 18))
