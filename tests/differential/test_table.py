"""Lookup tables, and the Keras layers that are built on them."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness import Dim, N, check, check_keras, check_v1, i32, i64, refused, string

E = Dim("E", 5, 0, 1)
WORDS, NUMBERS = ["a", "", "two words"], np.int64([3, -1, 2**40])


def table_of(keys, values, default):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


@pytest.mark.parametrize(
    ("keys", "queries", "values", "default"),
    [
        (WORDS, string(E, 3), NUMBERS, -7),
        (WORDS, string(E), [0.5, 1.5, 2.5], -1.0),
        (WORDS, string(), [True, False, True], False),
        (NUMBERS, i64(E, 2, choices=[*NUMBERS, 0]), WORDS, "?"),
        (np.int32([1, 2, 1]), i32(E, lo=0, hi=4), [5, 6, 5], 0),
    ],
)
def test_static_table(keys, queries, values, default):
    table = table_of(keys, values, default)
    check(lambda x: (table.lookup(x), table.size()), queries, opsets=(9, 18))


def test_integer_values_take_one_node():
    table = table_of(WORDS, NUMBERS, -1)
    check(lambda x: table.lookup(x), string(N), max_ops={"*": 1})


def test_default_given_at_run_time():
    table = table_of(WORDS, NUMBERS, -1)

    def fn(x, default):
        return tf.raw_ops.LookupTableFindV2(table_handle=table.resource_handle, keys=x, default_value=default)

    check(fn, string(E), i64())


def test_mutable_table_of_vectors():
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, [9.0, 8.0])
    table.insert(WORDS, [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    check(lambda x: table.lookup(x), string(E, 2))


def vocabulary_table(buckets):
    return tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(WORDS, np.arange(3)), buckets)


def test_one_bucket_for_unknown_words():
    table = vocabulary_table(1)
    check(lambda x: table.lookup(x), string(E))


def test_several_buckets():
    table = vocabulary_table(2)
    check(lambda x: table.lookup(x), string(E), opsets=(20,))


@pytest.mark.parametrize("mode", ["int", "multi_hot", "count"])
def test_keras_lookups(mode):
    words, numbers = tf_keras.Input([4], dtype=tf.string), tf_keras.Input([4], dtype=tf.int64)
    outputs = [
        tf_keras.layers.StringLookup(vocabulary=["a", "Bc", "42"], output_mode=mode)(words),
        tf_keras.layers.IntegerLookup(vocabulary=[3, -1, 5], mask_token=0, output_mode=mode)(numbers),
    ]
    check_keras(tf_keras.Model([words, numbers], outputs), string(N, 4), i64(N, 4, lo=-1, hi=6))


@pytest.mark.parametrize("options", [{"output_sequence_length": 4}, {"output_mode": "count", "ngrams": 2}], ids=repr)
def test_text_vectorization(options):
    layer = tf_keras.layers.TextVectorization(vocabulary=["the", "cat", "its", "the cat", "été"], **options)
    model = tf_keras.Sequential([tf_keras.Input([1], dtype=tf.string), layer])
    sentences = ["The cat!", "", "It's\tthe  [cat], the\nCAT.", " été, Été ", "?!"]
    check_keras(model, string(N + 5, 1, choices=sentences), opsets=(20,))


def test_export_leaves_a_table_unchanged():
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    table.insert(NUMBERS, NUMBERS + 1)

    def look_up(x):
        with tf.control_dependencies(table.export()):
            return table.lookup(x)

    check(look_up, i64(N, choices=[*NUMBERS, 0]), track=[table])
    refused(lambda x: table.export()[0] + x, i64(), match="order that TensorFlow does not define")


def test_export_of_a_table_behind_a_reference():
    def look_up(x):
        table = tf.raw_ops.HashTable(key_dtype=tf.int64, value_dtype=tf.int64)
        fill = tf.raw_ops.InitializeTable(table_handle=table, keys=np.int64([1, 2]), values=np.int64([5, 7]))
        tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS, fill)
        with tf.control_dependencies(
            tf.raw_ops.LookupTableExport(table_handle=table, Tkeys=tf.int64, Tvalues=tf.int64)
        ):
            return tf.raw_ops.LookupTableFind(table_handle=table, keys=x, default_value=np.int64(0))

    check_v1(look_up, i64(N, lo=0, hi=4))
