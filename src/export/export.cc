#include "export/export.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "export/model_encoder.h"
#include "export/output_file.h"
#include "export/replace_model.h"
#include "export/zip_writer.h"
#include "schema/checker.h"
#include "support/parallel.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

// Protobuf's parsers stop a little short of 2 GiB.
constexpr uint64_t kLargestMessage = INT32_MAX - 1024;

// Lets threads hold a limited number of bytes between them. A larger request waits until it is alone.
class MemoryBudget {
 public:
  void Take(uint64_t bytes) {
    std::unique_lock lock(mutex_);
    returned_.wait(lock, [&] { return bytes == 0 || taken_ == 0 || taken_ + bytes <= kBytes; });
    taken_ += bytes;
  }
  void Return(uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    taken_ -= bytes;
    returned_.notify_all();
  }

 private:
  static constexpr uint64_t kBytes = uint64_t{128} << 20U;
  std::mutex mutex_;
  std::condition_variable returned_;
  uint64_t taken_ = 0;
};

using WriteAt = std::function<void(uint64_t offset, std::string_view bytes)>;

// Joins small writes that follow one another, because a file system spends more on a call than on a few pages.
class WriteBuffer {
 public:
  static constexpr size_t kCapacity = size_t{256} << 10U;

  explicit WriteBuffer(const WriteAt& write_at) : write_at_(write_at) {}

  void Write(uint64_t offset, std::string_view bytes) {
    const bool is_large = bytes.size() >= kCapacity / 4;
    if (is_large || offset != start_ + pending_.size() || pending_.size() + bytes.size() > kCapacity) Flush();
    if (is_large) {
      write_at_(offset, bytes);
      return;
    }
    if (pending_.empty()) start_ = offset;
    pending_ += bytes;
  }

  void Flush() {
    if (!pending_.empty()) write_at_(start_, pending_);
    pending_.clear();
  }

 private:
  const WriteAt& write_at_;
  uint64_t start_ = 0;
  std::string pending_;
};

class ModelWriter {
 public:
  ModelWriter(const EncodedModel& model, const ExportOptions& options) : model_(model), options_(options) {
    for (const Weight& weight : model.weights) weight_bytes_ += weight.tensor.byte_size();
  }

  StagedModel Write() && {
    std::vector<std::string> prefixes;
    uint64_t gap = weight_bytes_;
    for (const Weight& weight : model_.weights) gap += prefixes.emplace_back(InlineWeightPrefix(weight)).size();
    const std::string head = model_.Head(gap);
    const std::string tail = model_.Tail();
    const bool fits = head.size() + gap + tail.size() <= kLargestMessage;

    ExportSummary& summary = staged_.summary;
    summary = model_.summary;
    if (options_.buffer != nullptr) {
      if (!fits) UsageError("a model of more than 2 GB needs an output path");
      summary.bytes = head.size() + gap + tail.size();
      options_.buffer->resize(summary.bytes);
      WriteInline(head, prefixes, tail, [start = options_.buffer->data()](uint64_t offset, std::string_view bytes) {
        std::ranges::copy(bytes, start + offset);
      });
      return std::move(staged_);
    }

    summary.files = {options_.path};
    staged_.model = std::make_shared<OutputFile>(options_.path);
    if (IsZip(options_)) {
      summary.bytes = WriteArchive();
    } else if (model_.weights.empty() || (fits && !options_.external_data)) {
      summary.bytes = head.size() + gap + tail.size();
      staged_.model->Reserve(summary.bytes);
      WriteInline(head, prefixes, tail, std::bind_front(&OutputFile::WriteAt, staged_.model));
    } else {
      summary.files.push_back(DataPathOf(options_.path));
      summary.bytes = WriteTwoFiles(summary.files.back());
    }
    staged_.model->Flush();
    return std::move(staged_);
  }

 private:
  void WriteInline(const std::string& head, const std::vector<std::string>& prefixes, const std::string& tail,
                   const WriteAt& write_at) {
    std::vector<uint64_t> offsets;
    uint64_t end = head.size();
    for (size_t i = 0; i < prefixes.size(); ++i) {
      offsets.push_back(end + prefixes[i].size());
      end = offsets.back() + model_.weights[i].tensor.byte_size();
    }
    write_at(0, head);
    WriteWeights(write_at, offsets, prefixes);
    write_at(end, tail);
  }

  uint64_t WriteTwoFiles(const std::string& data_path) {
    std::vector<uint64_t> offsets;
    std::vector<ExternalLocation> locations;
    uint64_t end = 0;
    for (const Weight& weight : model_.weights) {
      // A runtime can map a large weight if it starts on a boundary of 64 KiB, the coarsest that any system needs.
      const uint64_t alignment = weight.tensor.byte_size() >= (1U << 20U) ? 65536 : 64;
      offsets.push_back((end + alignment - 1) / alignment * alignment);
      locations.push_back({data_path.substr(data_path.rfind('/') + 1), offsets.back()});
      end = offsets.back() + weight.tensor.byte_size();
    }
    const std::string proto = model_.WithExternalWeights(locations);
    // A runtime looks beside whichever name of the model it is given, and could find an older data file there.
    std::error_code absent;
    if (staged_.model->is_device() || std::filesystem::is_other(data_path, absent) ||
        staged_.model->destination().parent_path() != DestinationOf(data_path).parent_path()) {
      Fail(ErrorKind::kUnwritable, "cannot write ", Quoted(options_.path), " and ", Quoted(data_path),
           ": a model and its data must be files in one folder, but one of these is a device or links to another");
    }
    staged_.data = std::make_shared<OutputFile>(data_path);
    staged_.data->Reserve(end);
    staged_.model->WriteAt(0, proto);
    WriteWeights(std::bind_front(&OutputFile::WriteAt, staged_.data), offsets, {});
    staged_.data->Flush();
    return proto.size() + end;
  }

  uint64_t WriteArchive() {
    std::vector<Weight> entries;
    std::vector<ExternalLocation> locations;
    for (const Weight& weight : model_.weights) {
      // Names from the model are not safe as names of files.
      entries.push_back({absl::StrCat("weight_", entries.size()), weight.tensor});
      locations.push_back({entries.back().name});
    }
    const Bytes proto = Bytes::Own(model_.WithExternalWeights(locations));
    entries.push_back({"__MODEL_PROTO.onnx", Tensor::FromBytes(DType::kUInt8, {std::ssize(proto)}, proto)});
    weight_bytes_ += proto.size();
    return WriteZip(entries, *staged_.model, [this](uint64_t bytes) { Report(bytes); });
  }

  // Every weight has its place in advance, so the order in which threads finish does not show in the file.
  void WriteWeights(const WriteAt& write_at, const std::vector<uint64_t>& offsets,
                    const std::vector<std::string>& prefixes) {
    // A task is a run of weights, which ends once it is worth a write of its own.
    std::vector<size_t> run_starts;
    for (size_t i = 0; i < offsets.size(); ++i) {
      if (i == 0 || offsets[i] - offsets[run_starts.back()] >= WriteBuffer::kCapacity) run_starts.push_back(i);
    }
    run_starts.push_back(offsets.size());

    MemoryBudget budget;
    ParallelFor(run_starts.size() - 1, options_.jobs, [&](size_t run) {
      WriteBuffer out(write_at);
      for (size_t i = run_starts[run]; i < run_starts[run + 1]; ++i) {
        const Tensor& tensor = model_.weights[i].tensor;
        const uint64_t held = tensor.is_deferred() ? tensor.byte_size() : 0;
        budget.Take(held);
        const absl::Cleanup give_back = [&] { budget.Return(held); };
        uint64_t offset = offsets[i];
        if (!prefixes.empty()) out.Write(offset - prefixes[i].size(), prefixes[i]);
        tensor.StreamBytes([&](std::string_view piece) {
          out.Write(offset, piece);
          offset += piece.size();
          Report(piece.size());
        });
      }
      out.Flush();
    });
  }

  void Report(uint64_t bytes) {
    if (!options_.on_progress) return;
    const std::scoped_lock lock(progress_mutex_);
    written_ += bytes;
    options_.on_progress(written_, weight_bytes_);
  }

  const EncodedModel& model_;
  const ExportOptions& options_;
  StagedModel staged_;
  uint64_t weight_bytes_ = 0;
  std::mutex progress_mutex_;
  uint64_t written_ = 0;
};

void Check(const EncodedModel& model) {
  // The checker does not look for files whose names start with '#'.
  const std::string skeleton = model.WithExternalWeights(std::vector<ExternalLocation>(model.weights.size(), {"#"}));
  if (skeleton.size() > kLargestMessage) {
    Refuse("the nodes, strings and tables alone take ", HumanBytes(skeleton.size()), ", more than an ONNX file holds");
  }
  if (const std::optional<std::string> complaint = CheckerComplaint(skeleton)) {
    constexpr size_t kLongestComplaint = 1000;
    Bug("the converted model fails ONNX's checker: ", Printable(complaint->substr(0, kLongestComplaint)));
  }
}

}  // namespace

void StagedModel::Publish() const {
  if (!model || model->is_device()) return;
  ReplaceModel({model->temporary_path(), data ? data->temporary_path() : ""},
               {model->destination(), data ? data->destination().string() : DataPathOf(summary.files[0])});
}

std::string DataPathOf(const std::string& model_path) { return model_path + ".data"; }

bool IsZip(const ExportOptions& options) { return options.external_data && options.path.ends_with(".zip"); }

StagedModel StageModel(const Graph& graph, const Target& target, const ExportOptions& options) {
  EncodedModel model = EncodeModel(graph, target, options);
  std::future<void> check = InBackground(options.jobs, [&] { Check(model); });
  StagedModel staged;
  try {
    staged = ModelWriter(model, options).Write();
  } catch (const Error&) {
    check.get();  // Its complaint comes first.
    throw;
  }
  check.get();
  staged.value_names = std::move(model.value_names);
  return staged;
}

}  // namespace tf2onnx
