import io
import shutil
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2

from harness import convert

v1 = tf.compat.v1
X = np.array([[1, -2, 3]], np.float32)
SPEC = tf.TensorSpec([None, 3], tf.float32, "Pixels")
# Large enough to be verified in parallel, after loading.
KERNEL = np.random.default_rng(0).normal(size=[3, 7001]).astype(np.float32)
FEEDS, EXPECTED = {"Pixels": X}, {"Scores": X @ KERNEL}
SHARD = "variables/variables.data-00000-of-00001"


def save_dense(path, kernel=KERNEL, **options):
    root = tf.Module()
    root.weight = tf.Variable(kernel, name="kernel")
    root.spare = tf.Variable([123.0, 456.0])
    serve = tf.function(lambda x: {"Scores": x @ root.weight}, [SPEC], autograph=False)
    negate = tf.function(lambda x: {"b": -x, "a": x + x}, [SPEC], autograph=False)
    tf.saved_model.save(root, str(path), {"serving_default": serve, "negate": negate}, **options)
    return path


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save_dense(tmp_path_factory.mktemp("dense"))


@pytest.fixture
def model(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def rewrite_as_text(model):
    binary = model / "saved_model.pb"
    (model / "saved_model.pbtxt").write_text(str(saved_model_pb2.SavedModel.FromString(binary.read_bytes())))
    binary.unlink()


def test_signatures_and_names(model, converts, rejects):
    converts([model], FEEDS, EXPECTED)
    converts([model / "saved_model.pb", "--signature_def", "negate"], FEEDS, {"a": X + X, "b": -X})
    converts([model, "--signature_def", "negate", "--outputs", "b"], FEEDS, {"b": -X})
    converts([model, "--use-graph-names"], {"pixels:0": X}, {"Identity:0": X @ KERNEL})
    rejects([model, "--signature_def", "other"], "'negate', 'serving_default'", code=2)
    rejects([model, "--tag", "gpu"], "'gpu'.*'serve'", code=2)
    rejects([model, "--inputs", "image"], "'image'.*'Pixels'", code=2)


@pytest.mark.parametrize("name", ["Pixels", "Pixels:0", "serving_default_Pixels:0"])
@pytest.mark.parametrize(("override", "dims"), [("[5,3]", [5, 3]), ("", [0, 3])])
def test_listed_input(name, override, dims, model, tmp_path):
    assert convert([model, "--inputs", name + override, "-o", tmp_path / "out.onnx"]).returncode == 0
    (only,) = onnx.load(tmp_path / "out.onnx").graph.input
    assert (only.name, [dim.dim_value for dim in only.type.tensor_type.shape.dim]) == (name, dims)


def test_serving_folder_uses_the_highest_version(model, tmp_path, converts):
    shutil.copytree(model, tmp_path / "served/10")
    save_dense(tmp_path / "served/9", -KERNEL)
    converts([tmp_path / "served"], FEEDS, EXPECTED)


def test_an_unfinished_version_is_not_replaced_by_an_older_one(model, tmp_path, converts, rejects):
    shutil.copytree(model, tmp_path / "served/9")
    (tmp_path / "served/8").mkdir()
    converts([tmp_path / "served"], FEEDS, EXPECTED)
    (tmp_path / "served/10/variables").mkdir(parents=True)
    rejects([tmp_path / "served"], "served/10': this later version has no 'saved_model.pb'", "its folder, .*served/9")
    converts([tmp_path / "served/9"], FEEDS, EXPECTED)


def test_several_models_in_a_folder(model, tmp_path, rejects):
    shutil.copytree(model, tmp_path / "other")
    rejects([tmp_path], "several models", "other/saved_model.pb", code=2)


@pytest.mark.parametrize("flags", [[], ["--saved-model"]])
def test_a_readme_is_not_taken_for_the_model(flags, tmp_path, rejects):
    (tmp_path / "README.txt").write_text("version 2 of the model is coming")
    rejects([*flags, tmp_path], r"found no saved_model\.pb.*holds only 'README\.txt'")


def test_a_model_deep_in_folders(model, tmp_path, converts):
    deep = tmp_path / "top/content/drive/MyDrive/project/export/a/b/c"
    shutil.copytree(model, deep)
    converts([shutil.make_archive(str(tmp_path / "download"), "zip", tmp_path / "top")], FEEDS, EXPECTED)
    for name in "up", "again":
        (tmp_path / "top/content" / name).symlink_to("..")
    converts([tmp_path / "top"], FEEDS, EXPECTED)


def test_symbolic_links_as_in_a_hub_cache(model, tmp_path, converts):
    (model / SHARD).rename(tmp_path / "blob")
    (model / SHARD).symlink_to("../../blob")
    converts([model], FEEDS, EXPECTED)


def test_variables_sliced_across_shards(tmp_path, converts):
    policy = tf.train.experimental.MaxShardSizePolicy(20_000)
    model = save_dense(tmp_path / "model", options=tf.saved_model.SaveOptions(experimental_sharding_callback=policy))
    assert len(list(model.glob("variables/*.data-*"))) > 3
    converts([model], FEEDS, EXPECTED)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_archives(kind, model, tmp_path, converts, rejects):
    model.rename(tmp_path / "模型")
    archive = tmp_path / shutil.make_archive(str(tmp_path / "download"), kind, tmp_path, "模型")
    converts([archive], FEEDS, EXPECTED)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    rejects([archive], "truncated")


def test_archive_entry_outside_its_folder(tmp_path, rejects):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("../saved_model.pb", b"x")
    rejects([tmp_path / "model.zip"], "outside")


def test_archive_link_to_a_file_outside(model, tmp_path, rejects):
    (model / SHARD).rename(tmp_path / "outside")
    (model / SHARD).symlink_to(tmp_path / "outside")
    rejects([shutil.make_archive(str(tmp_path / "download"), "tar", model)], "data-00000-of-00001.*missing")


def test_archive_past_the_size_limit(tmp_path, rejects):
    entry = tarfile.TarInfo("saved_model.pb")
    entry.size = 2**32
    (tmp_path / "model.tar").write_bytes(entry.tobuf() + bytes(io.DEFAULT_BUFFER_SIZE))
    rejects([tmp_path / "model.tar"], "limit")


def flip_bit(path, near):
    contents = bytearray(path.read_bytes())
    contents[contents.index(near)] ^= 1
    path.write_bytes(contents)


DAMAGE = {
    "'kernel'.*checksum": lambda model: flip_bit(model / SHARD, KERNEL[2, -2:].tobytes()),
    "index.*checksum": lambda model: flip_bit(model / "variables/variables.index", b"weight"),
    "index.*truncated": lambda model: (model / "variables/variables.index").write_bytes(bytes(100)),
    "00001.*truncated": lambda model: (model / SHARD).write_bytes(bytes(100)),
    "00001.*Git LFS": lambda model: (model / SHARD).write_text("version https://git-lfs.github.com/spec/v1\n"),
    "00001.*missing": lambda model: (model / SHARD).unlink(),
    "variables.*missing": lambda model: shutil.rmtree(model / "variables"),
    "no saved_model.pb": lambda model: (model / "saved_model.pb").unlink(),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damaged_model(cause, model, rejects):
    DAMAGE[cause](model)
    rejects(["--saved-model", model], cause)


def test_damage_to_a_weight_that_is_not_needed(model, converts):
    flip_bit(model / SHARD, np.float32([123, 456]).tobytes())
    converts([model], FEEDS, EXPECTED)


def test_damage_to_a_large_weight_of_another_signature(model, converts):
    flip_bit(model / SHARD, KERNEL[2, -2:].tobytes())
    converts([model, "--signature-def", "negate"], FEEDS, {"a": X + X, "b": -X})


class Lookup(tf.Module):
    def __init__(self, vocabulary):
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1), -1
        )
        self.scale = tf.Variable(10, dtype=tf.int64)
        self.offset = tf.constant(np.arange(200))

    @tf.function(autograph=False)
    def __call__(self, words, negate=False):
        ids = self.table.lookup(words) * self.scale + self.offset[1]
        return {"ids": -ids if negate else ids}


WORDS = {"words": np.array(["b", "?", "a"], object)}


@pytest.fixture
def vocabulary(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\n")
    return tmp_path / "words.txt"


@pytest.mark.parametrize("as_text", [False, True])
def test_functions_without_a_signature(as_text, vocabulary, tmp_path, converts, rejects):
    root, model = Lookup(vocabulary), tmp_path / "model"
    for negate in (False, True):
        root.__call__.get_concrete_function(tf.TensorSpec([None], tf.string), negate)
    tf.saved_model.save(root, str(model), signatures={})
    traces = tf.saved_model.load(str(model)).__call__.concrete_functions
    negates = [trace.structured_input_signature[0][1] for trace in traces]
    if as_text:
        rewrite_as_text(model)
    for index, negate in enumerate(negates):
        converts([model, "--concrete_function", index], WORDS, root(tf.constant(WORDS["words"]), negate))
    rejects([model], "--concrete_function", "False", "True", code=2)
    rejects([model, "--concrete_function", 2], "out of range", code=2)


def test_only_function_needs_no_flag(tmp_path, converts):
    root = tf.Module()
    root.double = tf.function(lambda x: (x + x, -x), [SPEC], autograph=False)
    tf.saved_model.save(root, str(tmp_path / "model"), signatures={})
    converts([tmp_path / "model"], FEEDS, {"Identity:0": X + X, "Identity_1:0": -X})


@pytest.mark.parametrize("linked", ["assets/words.txt", "assets"])
def test_an_asset_may_be_a_link_only_within_the_model(linked, vocabulary, tmp_path, converts, rejects):
    model = tmp_path / "model"
    root = tf.Module()
    root.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1), -1
    )
    serve = tf.function(lambda words: {"ids": root.table.lookup(words)}, [tf.TensorSpec([None], tf.string, "words")])
    tf.saved_model.save(root, str(model), serve)
    expected = serve(WORDS["words"])

    def move_to_blobs(name):
        (model / name).symlink_to((model / name).rename(tmp_path / "model_blobs" / name.replace("/", "_")))

    (tmp_path / "model_blobs").mkdir()
    move_to_blobs(linked)
    rejects([model], r"words\.txt.*outside the model's folder")
    move_to_blobs("saved_model.pb")
    converts([model], WORDS, expected)


def test_tf1_assets(vocabulary, tmp_path, converts, rejects):
    model = tmp_path / "model"
    with tf.Graph().as_default(), v1.Session() as session:
        words = v1.placeholder(tf.string, [None])
        table = v1.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1), -1
        )
        v1.saved_model.simple_save(
            session, str(model), {"words": words}, {"ids": table.lookup(words)}, v1.tables_initializer()
        )
    vocabulary.write_text("?\n")  # The graph still holds this path.
    converts([model], WORDS, {"ids": np.int64([1, -1, 0])})
    rewrite_as_text(model)
    converts([model], WORDS, {"ids": np.int64([1, -1, 0])})

    text = model / "saved_model.pbtxt"
    packed = text.read_text()
    text.write_text(text_format.MessageToString(text_format.Parse(packed, saved_model_pb2.SavedModel())))
    assert "[type.googleapis.com/tensorflow.AssetFileDef]" in text.read_text()
    converts([model], WORDS, {"ids": np.int64([1, -1, 0])})

    (model / "assets/words.txt").unlink()
    rejects([model], r"words\.txt.*missing")
    text.write_text(packed.replace(r'\twords.txt"', r'\017../../words.txt"'))  # Inside a packed Any.
    rejects([model], "outside")


def test_tf1_sparse_input_and_tags(tmp_path, converts):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.sparse_placeholder(tf.float32, [None, 3])
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": -x.values})
        builder.add_meta_graph_and_variables(session, ["a", "b"], {"only": signature})
        builder.save()
    feeds = {"x_indices": np.int64([[0, 1]]), "x_values": np.float32([2]), "x_dense_shape": np.int64([1, 3])}
    for flags in ([], ["--tag", "b,a"]):
        converts([tmp_path / "model", *flags], feeds, {"y": np.float32([-2])})


def test_warns_of_tracing_with_python_lists(tmp_path):
    root = tf.Module()
    root.total = tf.function(lambda rows: tf.reduce_sum(tf.stack(rows)), autograph=False)
    trace = root.total.get_concrete_function([[tf.TensorSpec([]) for _ in range(10)] for _ in range(2)])
    tf.saved_model.save(root, str(tmp_path / "model"), trace)
    result = convert([tmp_path / "model", "-o", tmp_path / "out.onnx"])
    assert result.returncode == 0, result.describe()
    for part in ("20 scalar inputs", "Python lists", "input_signature"):
        assert part in " ".join(result.warnings.split())
