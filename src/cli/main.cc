#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/signals.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

// tf2onnx spells some flags with underscores and some with dashes; both work for all.
std::string WithDashes(std::string word) {
  if (word.starts_with("--")) std::replace(word.begin(), std::ranges::find(word, '='), '_', '-');
  return word;
}

// CLI11 would take the word after "--output=" for its value.
std::vector<std::string> WithEmptyValues(const std::vector<std::string>& words, const std::vector<Command>& commands) {
  const auto needs_value = [&](const std::string& name) {
    for (const Command& command : commands) {
      for (const Flag& flag : command.flags) {
        if (std::ranges::count(Spellings(flag), name) > 0) return !flag.value_name.empty() && !flag.is_value_optional;
      }
    }
    return false;
  };
  std::vector<std::string> split;
  for (const std::string& word : words) {
    const std::string name = word.substr(0, word.size() - 1);
    if (word.starts_with("--") && word.ends_with('=') && needs_value(name)) {
      split.insert(split.end(), {name, ""});
    } else {
      split.push_back(word);
    }
  }
  return split;
}

// Or the next file to be opened would take the number of a closed one, and receive its text. Writing still fails.
void FillClosedStandardStreams() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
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
    if (std::ranges::count(arguments, command.name) == 0) continue;  // All commands' flags take a millisecond.
    for (const Flag& flag : command.flags) AddFlag(*subcommand, flag);
  }

  for (std::string& argument : arguments) argument = WithDashes(argument);
  arguments = WithEmptyValues(arguments, commands);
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
  // With one heap for all threads, the checker and the writer reuse the memory that the passes have freed.
  mallopt(M_ARENA_MAX, 1);
#endif
  tf2onnx::cli::FillClosedStandardStreams();
  tf2onnx::cli::HandleSignals();
  try {
    const int exit_code = tf2onnx::cli::Run({argv + 1, argv + argc});
    tf2onnx::cli::Flush(std::cout);
    return exit_code;
  } catch (const tf2onnx::Error& error) {
    tf2onnx::cli::PrintMessages(absl::StrCat("error: ", error.what(), "\n"));
    return static_cast<int>(error.kind());
  } catch (const std::exception& error) {
    tf2onnx::cli::PrintMessages(absl::StrCat("error: ", error.what(), "\n"));
    return static_cast<int>(tf2onnx::ErrorKind::kBug);
  }
}
