#include "cli/signals.h"

#include <unistd.h>

#include <csignal>
#include <string_view>

#include "export/temporary_file.h"
#include "import/input_files.h"
#include "support/error.h"

namespace tf2onnx::cli {
namespace {

// Leaves a signal alone that is ignored, as under nohup, or that a sanitizer handles.
void ReplaceDefault(int number, void (*handler)(int)) {
  struct sigaction action = {};
  if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_handler = handler;
  action.sa_flags = SA_NODEFER;
  sigaction(number, &action, nullptr);
}

[[noreturn]] void EndWith(int number) {
  (void)std::signal(number, SIG_DFL);
  (void)std::raise(number);
  _exit(128 + number);  // The first process of a container survives that.
}

void OnInterrupt(int number) {
  RemoveOwnTemporaryFiles();
  EndWith(number);
}

void OnCrash(int number) {
  RemoveOwnTemporaryFiles();
  if (const char* message = ChangedInputMessage()) {
    for (const std::string_view part : {"error: ", message, "\n"}) {
      if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
    }
    _exit(static_cast<int>(ErrorKind::kUnreadable));
  }
  EndWith(number);
}

struct sigaction& PreviousBusAction() {
  static struct sigaction action = {};
  return action;
}

void OnBusError(int number, siginfo_t* info, void* /*context*/) {
  const bool is_fault = info->si_code == BUS_ADRERR;
  if (is_fault && ReplaceLostPages(info->si_addr)) return;
  // Not an input's. A fault happens again by itself on return.
  sigaction(number, &PreviousBusAction(), nullptr);
  if (!is_fault) (void)std::raise(number);
}

}  // namespace

void HandleSignals() {
  // SIGALRM is how `batch --timeout` ends a conversion.
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGALRM, SIGXCPU}) {
    ReplaceDefault(number, OnInterrupt);
  }
  for (const int number : {SIGSEGV, SIGABRT, SIGFPE}) ReplaceDefault(number, OnCrash);
  // A limit on file size then fails a write to standard output too, instead of ending the program.
  ReplaceDefault(SIGXFSZ, SIG_IGN);

  struct sigaction action = {};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, &PreviousBusAction());
  MapInputsInPlace();
}

}  // namespace tf2onnx::cli
