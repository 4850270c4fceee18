#include <absl/strings/ascii.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "command.h"
#include "output.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

// tf2onnx spells some flags with underscores and some with dashes; both work for all.
std::string WithDashes(std::string word) {
  if (word.starts_with("--")) std::replace(word.begin(), std::ranges::find(word, '='), '_', '-');
  return word;
}

void AddFlag(CLI::App& app, const Flag& flag) {
  CLI::Option* option = nullptr;
  if (flag.value_name.empty() || flag.is_value_optional) {
    option = app.add_flag(flag.names, flag.help);
    // CLI11 reports a flag without a value as "true".
    option->each([&flag](const std::string& value) { flag.set(value == "true" ? "" : value); });
    if (!flag.is_value_optional) option->disable_flag_override();
  } else {
    option = app.add_option(flag.names)->description(flag.help)->type_name(flag.value_name)->each(flag.set);
    if (flag.names.starts_with("-")) option->take_all();
  }
  option->group(absl::AsciiStrToUpper(flag.group));
}

int Run(std::vector<std::string> arguments) {
  CLI::App app("Converts TensorFlow models to ONNX, without Python or TensorFlow.", "tf2onnx-cpp");
  const std::string version = "tf2onnx-cpp " TF2ONNX_VERSION;
  app.set_version_flag("--version", version);
  app.require_subcommand(1);
  const std::vector<Command> commands = AllCommands();
  for (const Command& command : commands) {
    CLI::App* subcommand = app.add_subcommand(command.name, command.summary)->footer(command.examples);
    subcommand->set_version_flag("--version", version);
    for (const Flag& flag : command.flags) AddFlag(*subcommand, flag);
  }

  for (std::string& argument : arguments) argument = WithDashes(argument);
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    UsageError(Printable(error.what()), "; see --help");
  }
  return std::ranges::find(commands, app.get_subcommands()[0]->get_name(), &Command::name)->run();
}

}  // namespace
}  // namespace tf2onnx::cli

int main(int argc, char** argv) {
#ifdef __GLIBC__
  // Weights pass through short-lived buffers. Reusing their pages is much faster than faulting in new ones.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  // Fast bins scatter a large graph's nodes, and are slow to consolidate.
  mallopt(M_MXFAST, 0);
#endif
  try {
    return tf2onnx::cli::Run({argv + 1, argv + argc});
  } catch (const tf2onnx::Error& error) {
    tf2onnx::cli::PrintMessages(absl::StrCat("error: ", error.what(), "\n"));
    return static_cast<int>(error.kind());
  } catch (const std::exception& error) {
    tf2onnx::cli::PrintMessages(absl::StrCat("error: ", error.what(), "\n"));
    return static_cast<int>(tf2onnx::ErrorKind::kBug);
  }
}
