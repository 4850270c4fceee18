#include "import/keras/hdf5_file.h"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "support/error.h"
#include "support/shared_library.h"
#include "support/text.h"

namespace tf2onnx::keras {
namespace {

constexpr size_t kLongestPath = 4096;
constexpr size_t kMostObjects = 1'000'000;
// Weights hardly compress, so a dataset that outgrows its file by more than this is built to fill the memory.
constexpr uint64_t kUnpackedAllowance = uint64_t{1} << 26U;
constexpr uint64_t kHighestRatio = 20;

// HDF5 is loaded on first use: with the libraries that it needs, it would slow every start.
const SharedLibrary& Hdf5Library() {
  static const SharedLibrary kLibrary({TF2ONNX_LIBRARY_CANDIDATES});
  return kLibrary;
}

// For destructors, so it does not throw.
void Release(hid_t id) {
  static const auto release = reinterpret_cast<decltype(&H5Idec_ref)>(Hdf5Library().Find("H5Idec_ref"));
  if (release != nullptr) release(id);
}

void* FindInHdf5(const char* symbol) {
  return Hdf5Library().Require(symbol, ErrorKind::kUnreadable, "Keras files need the HDF5 library");
}
#define HDF5(function)                                                                          \
  [] {                                                                                          \
    static const auto address = reinterpret_cast<decltype(&(function))>(FindInHdf5(#function)); \
    return address;                                                                             \
  }()

template <typename Status>
Status Checked(Status status) {
  if (status < 0) Unreadable("its HDF5 data is truncated or corrupt");
  return status;
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(Checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { Release(id_); }
  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

// By default HDF5 copies an image, twice. With these it reads the image in place.
H5FD_file_image_callbacks_t BorrowingCallbacks(void* image) {
  return {
      .image_malloc = [](size_t, H5FD_file_image_op_t, void* data) { return data; },
      .image_memcpy = [](void* to, const void*, size_t, H5FD_file_image_op_t, void*) { return to; },
      .image_realloc = [](void*, size_t, H5FD_file_image_op_t, void*) -> void* { return nullptr; },
      .image_free = [](void*, H5FD_file_image_op_t, void*) { return herr_t{0}; },
      .udata_copy = [](void* data) { return data; },
      .udata_free = [](void*) { return herr_t{0}; },
      .udata = image,
  };
}

Ints DimsOf(hid_t space) {
  std::array<hsize_t, H5S_MAX_RANK> dims{};
  const int rank = Checked(HDF5(H5Sget_simple_extent_dims)(space, dims.data(), nullptr));
  return {dims.begin(), dims.begin() + rank};
}

DType NumberType(hid_t type) {
  const H5T_class_t kind = HDF5(H5Tget_class)(type);
  const size_t bits = HDF5(H5Tget_size)(type) * 8;
  if ((kind != H5T_FLOAT && kind != H5T_INTEGER) || HDF5(H5Tget_precision)(type) != bits) return DType::kInvalid;
  if (kind == H5T_FLOAT && bits == 16 && HDF5(H5Tget_ebias)(type) != 15) return DType::kBFloat16;
  const char* family = kind == H5T_FLOAT ? "float" : HDF5(H5Tget_sign)(type) == H5T_SGN_NONE ? "uint" : "int";
  return DTypeNamed(absl::StrCat(family, bits)).value_or(DType::kInvalid);
}

void CheckSelfContained(hid_t creation, const std::string& path) {
  if (HDF5(H5Pget_layout)(creation) == H5D_VIRTUAL || HDF5(H5Pget_external_count)(creation) != 0) {
    Unreadable("dataset ", Quoted(path), " keeps its data in another file, and such links are not followed");
  }
  for (int i = 0, count = Checked(HDF5(H5Pget_nfilters)(creation)); i < count; ++i) {
    const H5Z_filter_t filter =
        HDF5(H5Pget_filter2)(creation, static_cast<unsigned>(i), nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32) {
      Refuse("dataset ", Quoted(path), " needs HDF5 filter ", filter, ". Only gzip compression is supported");
    }
  }
}

}  // namespace

// Keeps HDF5 from printing errors and from loading plugins. The host program may use the same library, so its settings
// are put back. The first is one thread's, and the second the whole process's.
class Hdf5File::Settings {
 public:
  Settings() {
    Checked(HDF5(H5open)());
    const std::scoped_lock lock(mutex);
    if (count == 0) Checked(HDF5(H5PLget_loading_state)(&host_plugins));
    Checked(set_plugins_(0));
    HDF5(H5Eget_auto2)(H5E_DEFAULT, &host_printer_, &host_printer_data_);
    set_printer_(H5E_DEFAULT, nullptr, nullptr);
    ++count;
  }
  Settings(const Settings&) = delete;
  Settings& operator=(const Settings&) = delete;
  ~Settings() {
    set_printer_(H5E_DEFAULT, host_printer_, host_printer_data_);
    const std::scoped_lock lock(mutex);
    if (--count == 0) set_plugins_(host_plugins);
  }

 private:
  static inline std::mutex mutex;
  static inline int count = 0;
  static inline unsigned host_plugins = 0;

  decltype(&H5Eset_auto2) set_printer_ = HDF5(H5Eset_auto2);
  decltype(&H5PLset_loading_state) set_plugins_ = HDF5(H5PLset_loading_state);
  H5E_auto2_t host_printer_ = nullptr;
  void* host_printer_data_ = nullptr;
};

Hdf5File::Hdf5File(Bytes contents) : settings_(std::make_unique<Settings>()), contents_(std::move(contents)) {
  void* image = const_cast<char*>(contents_.data());  // NOLINT(cppcoreguidelines-pro-type-const-cast): opened to read.
  H5FD_file_image_callbacks_t callbacks = BorrowingCallbacks(image);
  const Handle access(HDF5(H5Pcreate)(*static_cast<hid_t*>(FindInHdf5("H5P_CLS_FILE_ACCESS_ID_g"))));
  Checked(HDF5(H5Pset_fapl_core)(*access, 1, false));
  Checked(HDF5(H5Pset_file_image_callbacks)(*access, &callbacks));
  Checked(HDF5(H5Pset_file_image)(*access, image, contents_.size()));
  // An image needs a name that no file on disk has.
  constexpr unsigned kReadOnly = 0;
  file_ = Checked(HDF5(H5Fopen)("/dev/null/image", kReadOnly, *access));
  try {
    ListObjects();
  } catch (const Error&) {
    Release(file_);
    throw;
  }
}

Hdf5File::~Hdf5File() { Release(file_); }

// The visit lists links of every kind, but descends only through hard ones.
void Hdf5File::ListObjects() {
  const auto add = [](hid_t, const char* name, const H5L_info2_t* link, void* data) -> herr_t {
    auto& objects = *static_cast<std::map<std::string, Link>*>(data);
    std::string path = name;
    if (path.size() > kLongestPath || objects.size() > kMostObjects) return -1;
    std::ranges::replace(path, '\\', '/');
    objects.emplace(std::move(path), Link{name, link->type == H5L_TYPE_HARD});
    return 0;
  };
  Checked(HDF5(H5Lvisit2)(file_, H5_INDEX_NAME, H5_ITER_NATIVE, add, &objects_));
}

std::vector<std::string> Hdf5File::Paths() const {
  std::vector<std::string> paths;
  paths.reserve(objects_.size());
  for (const auto& [path, link] : objects_) paths.push_back(path);
  return paths;
}

int64_t Hdf5File::Open(const std::string& path) const {
  if (path.empty()) return HDF5(H5Oopen)(file_, "/", H5P_DEFAULT);
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const auto step = objects_.find(path.substr(0, end));
    if (step != objects_.end() && !step->second.is_hard) {
      Unreadable(Quoted(step->first), " is an HDF5 link, and links are not followed");
    }
  }
  const auto found = objects_.find(path);
  if (found == objects_.end()) Unreadable("its weights lack ", Quoted(path));
  return HDF5(H5Oopen)(file_, found->second.name.c_str(), H5P_DEFAULT);
}

Tensor Hdf5File::Dataset(const std::string& path) const {
  const Handle dataset(Open(path));
  const Handle creation(HDF5(H5Dget_create_plist)(*dataset));
  CheckSelfContained(*creation, path);

  const Handle type(HDF5(H5Dget_type)(*dataset));
  const bool is_bfloat16 = HDF5(H5Tget_class)(*type) == H5T_OPAQUE && HDF5(H5Tget_size)(*type) == 2 &&
                           Strings(path, "dtype") == std::vector<std::string>{"bfloat16"};
  const DType dtype = is_bfloat16 ? DType::kBFloat16 : NumberType(*type);
  if (dtype == DType::kInvalid) Refuse("dataset ", Quoted(path), " does not hold numbers");
  const Handle space(HDF5(H5Dget_space)(*dataset));
  const Ints dims = DimsOf(*space);
  const auto size = static_cast<size_t>(CheckedProduct(Concatenated(dims, {WidthOf(dtype)})));

  const bool is_swapped = HDF5(H5Tget_order)(*type) == H5T_ORDER_BE;
  if (const haddr_t offset = HDF5(H5Dget_offset)(*dataset); offset != HADDR_UNDEF && !is_swapped) {
    return Tensor::FromBytes(dtype, dims, contents_.Slice(offset, size));
  }
  if (size > kUnpackedAllowance + (kHighestRatio * contents_.size())) {
    Unreadable("dataset ", Quoted(path), " claims ", HumanBytes(size), ", far more than the file holds");
  }
  if (size > 0 && HDF5(H5Dget_storage_size)(*dataset) == 0) Unreadable("dataset ", Quoted(path), " was never written");
  const Handle wanted(HDF5(H5Tcopy)(*type));
  if (is_swapped) Checked(HDF5(H5Tset_order)(*wanted, H5T_ORDER_LE));
  Buffer buffer(size);
  Checked(HDF5(H5Dread)(*dataset, *wanted, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer.data()));
  return Tensor::FromBytes(dtype, dims, std::move(buffer).Share());
}

std::vector<std::string> Hdf5File::Strings(const std::string& path, const std::string& attribute) const {
  const Handle object(Open(path));
  if (Checked(HDF5(H5Aexists)(*object, attribute.c_str())) == 0) return {};
  const Handle stored(HDF5(H5Aopen)(*object, attribute.c_str(), H5P_DEFAULT));
  const Handle type(HDF5(H5Aget_type)(*stored));
  const Handle space(HDF5(H5Aget_space)(*stored));
  const auto count = static_cast<size_t>(Checked(HDF5(H5Sget_simple_extent_npoints)(*space)));
  if (count == 0 || HDF5(H5Tget_class)(*type) != H5T_STRING) return {};
  const size_t width = HDF5(H5Tget_size)(*type);
  if (width == 0 || count > contents_.size() / width) Checked(-1);

  std::vector<std::string> strings;
  if (Checked(HDF5(H5Tis_variable_str)(*type)) > 0) {
    std::vector<char*> texts(count);
    Checked(HDF5(H5Aread)(*stored, *type, static_cast<void*>(texts.data())));
    for (char* text : texts) {
      strings.emplace_back(text != nullptr ? text : "");
      HDF5(H5free_memory)(text);
    }
    return strings;
  }
  std::string padded(count * width, '\0');
  Checked(HDF5(H5Aread)(*stored, *type, padded.data()));
  for (size_t i = 0; i < count; ++i) {
    const std::string_view text = std::string_view(padded).substr(i * width, width);
    strings.emplace_back(text.substr(0, text.find('\0')));
  }
  return strings;
}

}  // namespace tf2onnx::keras
