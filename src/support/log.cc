#include "support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace tf2onnx {
namespace {

// Not in spdlog's registry, which belongs to the program that embeds us.
spdlog::logger& Logger() {
  static spdlog::logger logger = [] {
    spdlog::logger created("tf2onnx-cpp", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    created.set_pattern("[+%4o ms] %v");
    created.set_level(spdlog::level::off);
    return created;
  }();
  return logger;
}

}  // namespace

void SetVerboseLogging(bool enabled) { Logger().set_level(enabled ? spdlog::level::info : spdlog::level::off); }

void LogVerbose(std::string_view message) { Logger().log(spdlog::level::info, spdlog::string_view_t(message)); }

}  // namespace tf2onnx
