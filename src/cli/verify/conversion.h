#pragma once

#include <ostream>
#include <string>

#include "cli/verify/verify.h"
#include "driver/pipeline.h"
#include "import/json.h"

// What `convert --verify` adds to a conversion.

namespace tf2onnx::cli {

// Throws a usage error before converting, which may take long.
void CheckCanVerify(const ExportOptions& output, const std::string& data_path);

struct ConversionCheck {
  Verification verification;
  int exit_code = 0;

  void AddTo(Json& report) const;
};

// `options` has the model's path, the sample and the strictness. The rest follows from the conversion.
ConversionCheck CheckConversion(const PipelineOptions& conversion, int opset, VerifyOptions options, std::ostream& log);

}  // namespace tf2onnx::cli
