#pragma once

#include "job.h"

// How a batch went. `outcomes` has one entry for each job.

namespace tf2onnx::cli {

std::string_view NameOf(Status status);

std::string SummaryText(const std::vector<Outcome>& outcomes, double seconds);
Json BatchReport(const std::vector<Job>& jobs, const std::vector<Outcome>& outcomes, double seconds);
std::string JUnitReport(const std::vector<Job>& jobs, const std::vector<Outcome>& outcomes, double seconds);

}  // namespace tf2onnx::cli
