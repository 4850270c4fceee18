#pragma once

#include <cstdint>

// Field numbers of TensorFlow's messages. proto/tensorflow.proto gives the types of those that have a text form.

namespace tf2onnx::fields {

// clang-format off
namespace dim { constexpr uint32_t kSize = 1; }
namespace shape { constexpr uint32_t kDim = 2, kUnknownRank = 3; }
namespace tensor {
constexpr uint32_t kDType = 1, kShape = 2, kContent = 4, kFloats = 5, kDoubles = 6, kInts = 7, kStrings = 8,
                   kComplex64s = 9, kInt64s = 10, kBools = 11, kComplex128s = 12, kHalves = 13, kUInt32s = 16,
                   kUInt64s = 17;
}
// A list of values uses the same numbers, but for functions.
namespace attr {
constexpr uint32_t kList = 1, kString = 2, kInt = 3, kFloat = 4, kBool = 5, kType = 6, kShape = 7, kTensor = 8,
                   kPlaceholder = 9, kFunction = 10, kListedFunction = 9;
}
namespace function_name { constexpr uint32_t kName = 1; }
namespace node { constexpr uint32_t kName = 1, kOp = 2, kInput = 3, kAttr = 5; }
namespace arg { constexpr uint32_t kName = 1, kType = 3; }
namespace op { constexpr uint32_t kName = 1, kInput = 2, kOutput = 3; }
namespace function { constexpr uint32_t kSignature = 1, kNode = 3, kReturn = 4, kAttr = 5, kControlReturn = 6; }
namespace library { constexpr uint32_t kFunction = 1; }
namespace versions { constexpr uint32_t kProducer = 1; }
namespace graph { constexpr uint32_t kNode = 1, kLibrary = 2, kVersions = 4; }

namespace saved_model { constexpr uint32_t kMetaGraph = 2; }
namespace meta_graph {
constexpr uint32_t kInfo = 1, kGraph = 2, kSaver = 3, kCollection = 4, kSignature = 5, kAsset = 6, kObjectGraph = 7;
}
namespace meta_info { constexpr uint32_t kTag = 4; }
namespace saver { constexpr uint32_t kRestoreOp = 3; }
namespace collection { constexpr uint32_t kNodes = 1, kBytes = 2, kAnys = 5, kListValue = 1; }
namespace variable { constexpr uint32_t kName = 1, kSlice = 4; }
namespace save_slice { constexpr uint32_t kFullName = 1, kFullShape = 2, kOffset = 3, kShape = 4; }
namespace any { constexpr uint32_t kValue = 2; }
namespace signature { constexpr uint32_t kInput = 1, kOutput = 2; }
namespace tensor_info { constexpr uint32_t kName = 1, kDType = 2, kShape = 3, kSparse = 4, kComposite = 5; }
namespace sparse { constexpr uint32_t kValues = 1, kIndices = 2, kDenseShape = 3; }
namespace composite { constexpr uint32_t kComponent = 2; }
namespace asset { constexpr uint32_t kTensorInfo = 1, kFileName = 2; }
namespace checkpoint_state { constexpr uint32_t kLatestPath = 1; }

namespace object_graph { constexpr uint32_t kObject = 1, kConcreteFunction = 2; }
namespace object {
constexpr uint32_t kChild = 1, kAsset = 5, kFunction = 6, kVariable = 7, kBareFunction = 8, kConstant = 9,
                   kResource = 10;
}
namespace reference { constexpr uint32_t kObjectId = 1, kName = 2; }
namespace saved_asset { constexpr uint32_t kIndex = 1; }
namespace saved_function { constexpr uint32_t kConcreteName = 1; }
namespace saved_constant { constexpr uint32_t kNode = 1; }
namespace saved_variable { constexpr uint32_t kDType = 1, kShape = 2, kName = 6; }
namespace concrete_function { constexpr uint32_t kBoundInput = 2, kArguments = 3, kResults = 4; }
namespace structure { constexpr uint32_t kBool = 14, kTensorSpec = 33, kList = 51, kTuple = 52, kDict = 53, kNamedTuple = 54; }
namespace container { constexpr uint32_t kNamedTupleItem = 2; }
namespace tensor_spec { constexpr uint32_t kName = 1, kShape = 2; }

// Inside a checkpoint.
namespace bundle_header { constexpr uint32_t kShardCount = 1, kEndianness = 2; }
namespace bundle_entry { constexpr uint32_t kDType = 1, kShape = 2, kShard = 3, kOffset = 4, kSize = 5, kCrc = 6, kSlice = 7; }
namespace slice { constexpr uint32_t kExtent = 1; }
namespace extent { constexpr uint32_t kStart = 1, kLength = 2; }
namespace trackable_graph { constexpr uint32_t kObject = 1; }
namespace trackable { constexpr uint32_t kTensor = 2; }
namespace trackable_tensor { constexpr uint32_t kAttribute = 1, kFullName = 2, kKey = 3; }
// clang-format on

}  // namespace tf2onnx::fields
