# The packages' libarchive: only those objects of conda-forge's libarchive.a that our calls reach. The whole library
# would bring LZO (GPL), libiconv (LGPL), libxml2, ICU and OpenSSL. It has a name of its own, so that a program which
# also wants the whole library does not get this one.
set(small_libarchive archive-tf2onnx)

set(link_options LINKER:--no-undefined)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cc)
foreach(source IN LISTS sources)
  file(READ ${source} text)
  string(REGEX MATCHALL "LIBARCHIVE\\(archive_[a-z0-9_]+" calls "${text}")
  if(calls)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    list(TRANSFORM calls REPLACE "LIBARCHIVE\\(" "LINKER:--require-defined=")
    list(APPEND link_options ${calls})
  endif()
endforeach()

# The zip code calls OpenSSL only once it has a passphrase, and we give it none. The last function words an error
# about entries that we never write, and its object would bring in the writers of all other formats.
set(unreachable EVP_CIPHER_CTX_free EVP_CIPHER_CTX_new EVP_EncryptInit_ex EVP_EncryptUpdate EVP_MAC_CTX_free
    EVP_MAC_CTX_new EVP_MAC_fetch EVP_MAC_final EVP_MAC_free EVP_MAC_init EVP_MAC_update EVP_aes_128_ecb EVP_aes_192_ecb
    EVP_aes_256_ecb OPENSSL_cleanse PKCS5_PBKDF2_HMAC_SHA1 __archive_write_entry_filetype_unsupported)
set(definitions "")
foreach(function IN LISTS unreachable)
  string(APPEND definitions "extern \"C\" void ${function}() { __builtin_trap(); }\n")
endforeach()
file(CONFIGURE OUTPUT generated/libarchive_unreachable.cc CONTENT "${definitions}")

add_library(${small_libarchive} MODULE ${PROJECT_BINARY_DIR}/generated/libarchive_unreachable.cc)
set(libraries libarchive.a libbz2.so liblzma.so.5 libz.so libzstd.so)
list(TRANSFORM libraries PREPEND ${libraries_environment}/lib/)
target_link_libraries(${small_libarchive} PRIVATE ${libraries} Threads::Threads)
# Its calls to itself must not go to a whole libarchive of another release.
target_link_options(${small_libarchive} PRIVATE ${link_options} LINKER:-Bsymbolic)
set_target_properties(${small_libarchive} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
