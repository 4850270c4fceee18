#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "support/bytes.h"
#include "tf2onnx_cpp/convert.h"

namespace tf2onnx_cpp {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using testing::Not;

Options Example() { return {.model_path = TF2ONNX_SOURCE_DIR "/testdata/example"}; }

Options WithHandler(OpHandler handler) {
  return {.model_path = TF2ONNX_SOURCE_DIR "/examples/custom_op/model.pbtxt",
          .handlers = {{"ScaledTanh", std::move(handler)}}};
}

auto HasError(const std::string& node, const std::string& text) {
  return Contains(AllOf(Field(&Diagnostic::severity, Severity::kError), Field(&Diagnostic::node, node),
                        Field(&Diagnostic::message, HasSubstr(text))));
}

TEST(Api, ThreadsConvertAtOnceWithTheirOwnOptions) {
  std::vector<Options> options(8, Example());
  for (size_t i = 0; i < options.size(); ++i) options[i].opset = 11 + static_cast<int>(i);
  options[3].handlers["Softmax"] = [](OpBuilder& b) { return std::vector{b.Op("Softsign", b.inputs())}; };
  std::vector<Result> results(options.size());
  {
    std::vector<std::jthread> threads;
    threads.reserve(options.size());
    for (size_t i = 0; i < options.size(); ++i) threads.emplace_back([&, i] { results[i] = Convert(options[i]); });
  }
  for (size_t i = 0; i < options.size(); ++i) {
    EXPECT_EQ(results[i].status, Status::kOk);
    EXPECT_TRUE(results[i].model == Convert(options[i]).model);
    EXPECT_EQ(results[i].model.find("Softsign") != std::string::npos, i == 3);
  }
}

TEST(Api, WritesTheModelThatItWouldReturn) {
  Options options = Example();
  options.output_path = testing::TempDir() + "api_test.onnx";
  const Result result = Convert(options);
  ASSERT_EQ(result.status, Status::kOk);
  EXPECT_EQ(result.model, "");
  EXPECT_TRUE(tf2onnx::Bytes::MapFile(options.output_path).view() == Convert(Example()).model);
  std::remove(options.output_path.c_str());
}

TEST(Api, DoesNotOverwriteTheModel) {
  const std::string folder = testing::TempDir() + "api_test_model";
  std::filesystem::remove_all(folder);
  std::filesystem::copy(Example().model_path, folder, std::filesystem::copy_options::recursive);
  const Result result = Convert({.model_path = folder, .output_path = folder + "/variables/variables.index"});
  EXPECT_EQ(result.status, Status::kBadOptions);
  EXPECT_THAT(result.diagnostics, HasError("", "both name the same file"));
  EXPECT_EQ(Convert({.model_path = folder}).status, Status::kOk);
  std::filesystem::remove_all(folder);
}

// `padding` lengthens the file of weights, so that it is copied to the disk rather than into memory.
Result ConvertWhileTruncating(uintmax_t padding) {
  const std::string folder = testing::TempDir() + "api_test_truncated" + std::to_string(getpid());
  const std::string weights = folder + "/variables/variables.data-00000-of-00001";
  std::filesystem::copy(Example().model_path, folder, std::filesystem::copy_options::recursive);
  std::filesystem::resize_file(weights, std::filesystem::file_size(weights) + padding);
  Options options = {.model_path = folder};
  const Result before = Convert(options);
  EXPECT_TRUE(before.status == Status::kOk && before.model == Convert(Example()).model);
  options.handlers["Softmax"] = [&](OpBuilder& b) {
    std::filesystem::resize_file(weights, 0);
    return b.inputs();
  };
  Result result = Convert(options);
  std::filesystem::remove_all(folder);
  return result;
}

constexpr uintmax_t kMoreThanStaysInMemory = 65 << 20;

TEST(Api, SurvivesAModelThatIsTruncatedMeanwhile) {
  for (const uintmax_t padding : {uintmax_t{0}, kMoreThanStaysInMemory}) {
    const Result result = ConvertWhileTruncating(padding);
    EXPECT_EQ(result.status, Status::kUnreadable);
    EXPECT_THAT(result.diagnostics, HasError("", "it changed"));
    EXPECT_EQ(result.model, "");
  }
}

TEST(Api, NeedsNoTemporaryFolder) {
  const auto convert = [] {
    setenv("TEST_TMPDIR", testing::TempDir().c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
    setenv("TMPDIR", "/dev/null/absent", 1);               // NOLINT(concurrency-mt-unsafe)
    const Result result = ConvertWhileTruncating(kMoreThanStaysInMemory);
    std::_Exit(testing::Test::HasFailure() ? -1 : static_cast<int>(result.status));
  };
  EXPECT_EXIT(convert(), testing::ExitedWithCode(static_cast<int>(Status::kUnreadable)), "");
}

std::vector<void (*)(int)> SignalHandlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

TEST(Api, InstallsNoSignalHandlers) {
  const auto before = SignalHandlers();
  std::atomic<bool> is_done = false;
  bool has_changed = false;
  // No callback runs while the output is written, so a thread watches.
  std::thread watcher([&] {
    while (!is_done) has_changed |= SignalHandlers() != before;
  });
  Options options = Example();
  options.output_path = testing::TempDir() + "api_test_signals.onnx";
  options.handlers["Softmax"] = [&](OpBuilder& b) {
    EXPECT_EQ(SignalHandlers(), before);
    return b.inputs();
  };
  EXPECT_EQ(Convert(options).status, Status::kOk);
  is_done = true;
  watcher.join();
  EXPECT_FALSE(has_changed);
  std::filesystem::remove(options.output_path);
}

TEST(Api, ALimitOnFileSizeRaisesNoSignal) {
  const auto convert = [](const std::string& name) {
    (void)std::signal(SIGXFSZ, SIG_DFL);
    const rlimit limit = {512, 512};
    setrlimit(RLIMIT_FSIZE, &limit);
    Options options = Example();
    options.output_path = testing::TempDir() + name;
    std::_Exit(static_cast<int>(Convert(options).status));
  };
  for (const char* name : {"api_test_limit.onnx", "api_test_limit.zip"}) {
    EXPECT_EXIT(convert(name), testing::ExitedWithCode(static_cast<int>(Status::kUnwritable)), "");
  }
}

// A graph that adds its input to a variable, and returns the sum.
Options Accumulator() {
  const std::string path = testing::TempDir() + "api_test_accumulator" + std::to_string(getpid()) + ".pbtxt";
  std::ofstream(path) << R"(
      node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
             attr { key: "shape" value { shape { dim { size: 1 } } } } }
      node { name: "total" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
             attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 1 } } float_val: 2 } } } }
      node { name: "sum" op: "AssignAdd" input: "total" input: "x" attr { key: "T" value { type: DT_FLOAT } } })";
  return {.model_path = path, .outputs = {"sum:0"}};
}

TEST(Api, ChoosesWhatBecomesOfState) {
  Options options = Accumulator();
  options.rename_inputs = {"step"};
  options.state_as_io = true;
  EXPECT_THAT(Convert(options).diagnostics, HasError("", "the model has 2"));
  options.reset_state = true;
  EXPECT_THAT(Convert(options).diagnostics, HasError("", "contradict"));
  options.state_as_io = false;
  EXPECT_THAT(Convert(options).model, HasSubstr("step"));
  std::filesystem::remove(options.model_path);
}

TEST(Api, ShapesTheResult) {
  Options options = Example();
  options.rename_inputs = {"photo"};
  options.rename_outputs = {"verdict"};
  options.dim_names = {{"photo", {"photo_count"}}};
  options.graph_name = "classifier";
  options.custom_ops = {{"Softmax", "my.domain"}};
  options.extra_opsets = {{"my.domain", 2}};
  EXPECT_THAT(Convert(options).model, AllOf(HasSubstr("verdict"), HasSubstr("photo_count"), HasSubstr("classifier"),
                                            HasSubstr("my.domain\x10\x02")));
}

TEST(Api, WritesFurtherFilesBesideAModelInMemory) {
  Options options = Example();
  options.frozen_graph_path = testing::TempDir() + "api_test_frozen.pb";
  options.value_map_path = testing::TempDir() + "api_test_values.json";
  ASSERT_EQ(Convert(options).status, Status::kOk);
  EXPECT_EQ(Convert({.model_path = options.frozen_graph_path}).status, Status::kOk);
  EXPECT_THAT(tf2onnx::Bytes::MapFile(options.value_map_path).view(), HasSubstr("Softmax"));
  std::filesystem::remove(options.frozen_graph_path);
  std::filesystem::remove(options.value_map_path);
}

TEST(Api, WritesForTheTarget) {
  Options options = Example();
  options.target = "tensorrt";
  Options at_its_opset = options;
  at_its_opset.opset = 17;
  const Result result = Convert(options);
  ASSERT_EQ(result.status, Status::kOk);
  EXPECT_TRUE(result.model == Convert(at_its_opset).model);
  EXPECT_TRUE(result.model != Convert(Example()).model);
}

TEST(Api, ChecksOptionsAsTheCommandDoes) {
  const std::string model = Example().model_path;
  const std::vector<std::pair<Options, std::string>> cases = {
      {{.model_path = model, .inputs = {{"x", {{-2}}}}}, "--inputs has the dimension '-2'"},
      {{.model_path = model, .fp16 = true, .quantize = "int8"}, "not both"},
      {{.model_path = model, .quantize = "int3"}, "int8 or int4"},
      {{.model_path = model, .target = "abacus"}, "there is no target 'abacus'"},
      {{.model_path = model, .dim_names = {{"x", {"a b"}}}}, "needs identifiers"},
      {{.model_path = model, .graph_name = "\xff"}, "UTF-8"},
      {{.model_path = model, .custom_ops = {{"", "my.domain"}}}, "--custom-ops"},
      {{.model_path = model, .extra_opsets = {{"", 1}}}, "--extra-opset"},
      {{.model_path = model, .large_model = true}, "needs an output path"},
      {{.model_path = model, .disabled_passes = {"none"}}, "there is no pass"}};
  for (const auto& [options, message] : cases) {
    const Result result = Convert(options);
    EXPECT_EQ(result.status, Status::kBadOptions) << message;
    EXPECT_THAT(result.diagnostics, HasError("", message));
  }
}

TEST(Api, ReturnsFailures) {
  EXPECT_EQ(Convert({}).status, Status::kBadOptions);
  EXPECT_EQ(Convert({.model_path = "no such model"}).status, Status::kUnreadable);
  Options options = WithHandler(nullptr);
  options.handlers.clear();
  const Result result = Convert(options);
  EXPECT_EQ(result.status, Status::kUnsupported);
  EXPECT_THAT(result.diagnostics, HasError("squash", "not supported"));
  EXPECT_EQ(result.model, "");
}

TEST(Api, CutsAfterParsers) {
  Options options = {.model_path = testing::TempDir() + "api_test_photo.pbtxt"};
  std::ofstream(options.model_path) << R"(
      node { name: "photo" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
      node { name: "decode" op: "DecodeJpeg" input: "photo" attr { key: "channels" value { i: 3 } } })";
  EXPECT_THAT(Convert(options).diagnostics, HasError("decode", "--parsed-inputs"));
  options.parsed_inputs = true;
  options.inputs = {{.name = "photo", .shape = {{6, 5, 3}}}};
  EXPECT_EQ(Convert(options).status, Status::kOk);
  options.inputs = {{.name = "photo", .shape = {{6, 5, 4}}}};
  EXPECT_THAT(Convert(options).diagnostics, HasError("", "DecodeJpeg gives [-1,-1,3]"));
  std::filesystem::remove(options.model_path);
}

TEST(Api, HandlerReadsAttributesAndIsAdaptedToTheOpset) {
  Options options = WithHandler([](OpBuilder& b) {
    EXPECT_EQ(std::get<double>(b.attributes().at("scale")), 1.5);
    const Value wide = b.Op("Cast", b.inputs(), {{"to", int64_t{11}}});
    const Value sum = b.Op("ReduceSum", {b.Op("Add", {wide, b.Scalar(2, wide)}), b.Indices({1})});
    return std::vector{b.Op("Gelu", {b.Op("Cast", {sum}, {{"to", int64_t{1}}})})};
  });
  options.opset = 11;
  const Result result = Convert(options);
  ASSERT_EQ(result.status, Status::kOk);
  EXPECT_THAT(result.model, AllOf(HasSubstr("ReduceSum"), HasSubstr("axes"), HasSubstr("Erf"), Not(HasSubstr("Gelu"))));
}

TEST(Api, HandlerMistakesFailTheNode) {
  using Outputs = std::vector<Value>;
  const std::vector<std::pair<OpHandler, std::string>> cases = {
      {[](OpBuilder&) -> Outputs { throw std::runtime_error("too steep"); }, "too steep"},
      {[](OpBuilder&) { return Outputs{}; }, "output 0"},
      {[](OpBuilder&) { return Outputs{Value{7}}; }, "was not given"},
      {[](OpBuilder& b) { return Outputs{b.Op("Tahn", b.inputs())}; }, "Tahn"},
      {[](OpBuilder& b) { return Outputs{b.Op("Add", b.inputs())}; }, "Add"},
      {[](OpBuilder& b) { return Outputs{b.Op("Relu", {})}; }, "Relu"}};
  for (const auto& [handler, message] : cases) {
    const Result result = Convert(WithHandler(handler));
    EXPECT_EQ(result.status, Status::kUnsupported) << message;
    EXPECT_THAT(result.diagnostics, HasError("squash", message));
  }
}

}  // namespace
}  // namespace tf2onnx_cpp
