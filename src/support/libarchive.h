#pragma once

#include <archive.h>
#include <archive_entry.h>

namespace tf2onnx {

void* FindInLibarchive(const char* symbol);

}  // namespace tf2onnx

// A function of libarchive, which is loaded on first use: with the libraries that it needs, it takes 4 ms.
#define LIBARCHIVE(function) reinterpret_cast<decltype(&(function))>(::tf2onnx::FindInLibarchive(#function))
