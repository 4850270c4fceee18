#include "export/export.h"

#include <sys/resource.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "export/names.h"
#include "export/temporary_file.h"
#include "ir/text.h"
#include "test_support.h"

namespace tf2onnx {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

ExportSummary ExportModel(const Graph& graph, const Target& target, const ExportOptions& options) {
  const StagedModel staged = StageModel(graph, target, options);
  staged.Publish();
  return staged.summary;
}

class Export : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "export-XXXXXX";
    folder_ = mkdtemp(pattern.data());
  }
  void TearDown() override { fs::remove_all(folder_); }

  std::string Path(std::string_view name = "model.onnx") const { return folder_ / name; }
  std::string Contents(std::string_view name = "model.onnx") const {
    return std::string(Bytes::MapFile(Path(name)).view());
  }
  int64_t FileCount() const { return std::distance(fs::directory_iterator(folder_), {}); }

  ExportSummary Write(std::string_view text) const { return ExportModel(*ParseAndInfer(text), Target(18), {Path()}); }

  // A chain of layers whose weights are transposed as they are written.
  static ExportSummary WriteLayers(const ExportOptions& options) {
    constexpr int64_t kSide = 100;
    Graph graph(Dialect::kOnnx);
    const Type type = {DType::kFloat32, Shape{1, kSide}};
    Value* x = graph.AddInput(type, "x");
    for (int layer = 0; layer < 8; ++layer) {
      const Tensor weights = Tensor::FromInts(DType::kFloat32, {kSide, kSide}, Iota(layer, layer + kSide * kSide));
      x = graph.Append("MatMul", {x, graph.Constant(weights.Transposed({1, 0}))}, {}, 1)->output();
      x->set_type(type);
    }
    graph.SetOutputs({x});
    return ExportModel(graph, Target(18), options);
  }

  void WriteOldFile() const { std::ofstream(Path()) << "old"; }
  void ExpectOnlyOldFile() const {
    EXPECT_EQ(Contents(), "old");
    EXPECT_EQ(FileCount(), 1);
  }

 private:
  fs::path folder_;
};

TEST_F(Export, NamesDimensionsAlikeOnlyIfTheyAreEqual) {
  const ExportSummary summary = Write(R"(onnx graph(%a: float32[?,3], %b: float32[?,3]) {
    %0 = Relu(%a)
    %1 = Concat(%a, %b, %b) {axis = 0}
    %2 = Add(%a, %b)
    return %0 as "same", %1 as "sum", %2 as "either"
  })");
  EXPECT_THAT(summary.inputs[1].dims, Optional(ElementsAre("b_dim0", "3")));
  EXPECT_THAT(summary.outputs[0].dims, Optional(ElementsAre("a_dim0", "3")));
  EXPECT_THAT(summary.outputs[1].dims, Optional(ElementsAre("a_dim0+2*b_dim0", "3")));
  EXPECT_THAT(summary.outputs[2].dims, Optional(ElementsAre("either_dim0", "3")));
}

TEST_F(Export, CopiesOutputsThatNoNodeOfTheirGraphGives) {
  const ExportSummary summary = Write(R"(onnx graph(%x: float32[*], %c: bool[]) {
    %0 = If(%c) : float32[*]
      region() {
        return %x
      }
      region() {
        return float32[]{1}
      }
    return %x as "input", int64[]{3} as "constant", %0 as "y", %0 as "x"
  })");
  EXPECT_EQ(summary.op_counts.at("Identity"), 5);
  EXPECT_EQ(summary.inputs[0].dims, std::nullopt);
  EXPECT_EQ(summary.outputs[3].name, "x_1");
}

TEST_F(Export, GivesTheSameBytesWithAnyNumberOfThreads) {
  const uint64_t bytes = WriteLayers({.path = Path("one"), .jobs = 1}).bytes;
  EXPECT_EQ(bytes, Contents("one").size());
  WriteLayers({.path = Path("four"), .jobs = 4});
  EXPECT_TRUE(Contents("one") == Contents("four"));
}

TEST_F(Export, AlignsExternalData) {
  EXPECT_THAT(WriteLayers({.path = Path(), .external_data = true}).files, ElementsAre(Path(), Path("model.onnx.data")));
  EXPECT_LT(Contents().size(), 2000U);
  const Bytes data = Bytes::MapFile(Path("model.onnx.data"));
  EXPECT_EQ(data.As<float>()[1], 100);
  EXPECT_EQ(data.As<float>()[10000], 1);
}

TEST_F(Export, ChecksTypesThroughManyConditionals) {
  const auto conditionals = [](std::string_view last_op) {
    constexpr int kCount = 150;
    std::string text = "onnx graph(%x0: int32[2], %c: bool[]) {\n";
    for (int i = 1; i <= kCount; ++i) {
      absl::StrAppend(&text, "%x", i, " = If(%c) : int32[2]\nregion() {\nreturn %x", i - 1, "\n}\nregion() {\n%y", i,
                      " = Neg(%x", i - 1, ")\nreturn %y", i, "\n}\n");
    }
    return absl::StrCat(text, "%z = ", last_op, "(%x", kCount, ")\nreturn %z\n}");
  };
  EXPECT_EQ(Write(conditionals("Abs")).op_counts.at("If"), 150);
  EXPECT_THAT(ErrorOf([&] { Write(conditionals("Sqrt")); }), HasSubstr("checker"));
}

TEST_F(Export, WritesNothingThatTheCheckerRejects) {
  WriteOldFile();
  EXPECT_THAT(ErrorOf([&] { Write("onnx graph(%x: int32[2]) {\n%y = Sqrt(%x)\nreturn %y\n}"); }), HasSubstr("checker"));
  ExpectOnlyOldFile();
}

TEST_F(Export, LeavesTheOldFileWhenThereIsNoRoom) {
  WriteOldFile();
  const auto write_limited = [&] {
    const rlimit limit = {4096, 4096};
    setrlimit(RLIMIT_FSIZE, &limit);
    try {
      WriteLayers({Path()});
    } catch (const Error& error) {
      std::_Exit(static_cast<int>(error.kind()));
    }
  };
  EXPECT_EXIT(write_limited(), testing::ExitedWithCode(static_cast<int>(ErrorKind::kUnwritable)), "");
  ExpectOnlyOldFile();
}

TEST_F(Export, LeavesTheOldFileWhenInterrupted) {
  WriteOldFile();
  // What the command's signal handlers do.
  const auto interrupt = [](uint64_t /*written*/, uint64_t /*total*/) {
    RemoveOwnTemporaryFiles();
    std::_Exit(1);
  };
  EXPECT_EXIT(WriteLayers({.path = Path(), .external_data = true, .on_progress = interrupt}),
              testing::ExitedWithCode(1), "");
  ExpectOnlyOldFile();
}

TEST_F(Export, WritesThroughALinkAndExplainsBadPaths) {
  WriteOldFile();
  fs::create_symlink(Path(), Path("link"));
  WriteLayers({Path("link")});
  EXPECT_TRUE(fs::is_symlink(Path("link")));
  EXPECT_GT(Contents().size(), 320000U);
  EXPECT_THAT(ErrorOf([&] { WriteLayers({Path("absent/model.onnx")}); }), HasSubstr("folder does not exist"));
  EXPECT_THAT(ErrorOf([&] { WriteLayers({Path("")}); }), HasSubstr("is a directory"));
}

TEST(Names, AreUniqueShortText) {
  NameTable table;
  EXPECT_EQ(table.Claim("a_1"), "a_1");
  EXPECT_EQ(table.Claim("a"), "a");
  EXPECT_EQ(table.Claim("a"), "a_2");
  EXPECT_EQ(table.Claim("\xff").find('\xff'), std::string::npos);
  EXPECT_EQ(ShortName("StatefulPartitionedCall/model/PartitionedCall_1/dense/MatMul"), "model/dense/MatMul");
  EXPECT_EQ(ShortName(std::string(100, 'x') + "/dense/MatMul"), "dense/MatMul");
}

}  // namespace
}  // namespace tf2onnx
