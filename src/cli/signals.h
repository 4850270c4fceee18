#pragma once

namespace tf2onnx::cli {

// All of the program's signal handlers; the library has none. From now on:
//  - An interrupt removes the temporary files before it ends the program.
//  - Input files are mapped in place, and one that is truncated meanwhile is reported instead of raising SIGBUS.
//  - A mapped file that changes after its structure was checked can crash its reader. Such a crash ends the program
//    with the same message and exit code as any other change of an input. Other crashes stay crashes.
void HandleSignals();

}  // namespace tf2onnx::cli
