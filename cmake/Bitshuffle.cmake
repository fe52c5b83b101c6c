# Makes the target exabragg_bitshuffle. Bitshuffle's releases install no C library and no header, so
# its compressor is compiled from their source, with the LZ4 that comes with it.
include(${CMAKE_CURRENT_LIST_DIR}/Cache.cmake)
set(candidates ${bitshuffle_ROOT} $ENV{bitshuffle_ROOT} ${user_cache}/bitshuffle)
list(GET candidates 0 bitshuffle)
cmake_path(ABSOLUTE_PATH bitshuffle BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
if(NOT EXISTS ${bitshuffle}/src/bitshuffle.c OR NOT EXISTS ${bitshuffle}/lz4/lz4.c)
  message(
    FATAL_ERROR
      "The source of bitshuffle is not in ${bitshuffle}. Run scripts/get-bitshuffle in a checkout "
      "and leave bitshuffle_ROOT unset, or unpack the source of bitshuffle 0.5.2 and set "
      "bitshuffle_ROOT to the folder that holds src and lz4. See docs/install.md.")
endif()

# It is built without OpenMP, since frames are already shared out among threads.
add_library(exabragg_bitshuffle OBJECT ${bitshuffle}/src/bitshuffle.c ${bitshuffle}/src/iochain.c
                                       ${bitshuffle}/src/bitshuffle_core.c ${bitshuffle}/lz4/lz4.c)
target_include_directories(exabragg_bitshuffle PRIVATE ${bitshuffle}/lz4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(exabragg_bitshuffle PRIVATE -mavx2)
endif()
# Hidden symbols keep it apart from the copy that HDF5's plug-in loads into the same process.
set_target_properties(exabragg_bitshuffle PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_definitions(exabragg_bitshuffle PRIVATE LZ4LIB_VISIBILITY=)

# Both licences ask to go with the compiled code. LZ4's is the first comment of its header.
file(READ ${bitshuffle}/LICENSE bitshuffle_licence)
file(READ ${bitshuffle}/lz4/lz4.h lz4_header LIMIT 4096)
string(FIND "${lz4_header}" "*/" end)
string(SUBSTRING "${lz4_header}" 2 ${end} lz4_licence)
set(bitshuffle_notice ${PROJECT_BINARY_DIR}/LICENSE-bitshuffle)
file(WRITE ${bitshuffle_notice} "${bitshuffle_licence}\n/*${lz4_licence}\n")
