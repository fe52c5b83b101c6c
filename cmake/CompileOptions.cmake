add_compile_options(-Wall -Wextra)
if(EXABRAGG_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()

# What every user of the headers needs.
add_library(exabragg_options INTERFACE)
target_compile_features(exabragg_options INTERFACE cxx_std_20)
target_include_directories(exabragg_options INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
# Without contraction, two instantiations of the kernel round alike. The other two let loops
# over lanes vectorise, and change no value.
target_compile_options(exabragg_options INTERFACE -ffp-contract=off -fno-math-errno -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  if(EXABRAGG_NATIVE)
    target_compile_options(exabragg_options INTERFACE -march=native -mprefer-vector-width=512)
  else()
    target_compile_options(exabragg_options INTERFACE -mavx2 -mfma)
  endif()
endif()

# What a file needs that compiles the kernel, as one with a policy of its own does.
add_library(exabragg_kernel_options INTERFACE)
target_link_libraries(exabragg_kernel_options INTERFACE exabragg_options Kokkos::kokkos)
# A CPU's options, which a vendor's file replaces: -fopenmp-simd breaks clang's HIP.
# Tuning for some CPUs, g++ would run half of a loop's 16 lanes one by one, to align the rest.
set(kernel_options -fopenmp-simd $<$<CXX_COMPILER_ID:GNU>:--param=vect-max-peeling-for-alignment=0>)
set(dlpack_device kDLCPU)
foreach(backend IN LISTS Kokkos_DEVICES)
  include(${CMAKE_CURRENT_LIST_DIR}/vendors/${backend}.cmake OPTIONAL RESULT_VARIABLE vendor_file)
  if(vendor_file AND Kokkos_VERSION VERSION_LESS 4.1)
    message(FATAL_ERROR "Kokkos ${Kokkos_VERSION} is too old for ${backend}. Use 4.1 or later.")
  endif()
endforeach()
target_compile_options(exabragg_kernel_options INTERFACE ${kernel_options})

if(EXABRAGG_LANES)
  if(NOT EXABRAGG_LANES MATCHES "^(16|32|64)$")
    message(FATAL_ERROR "EXABRAGG_LANES is ${EXABRAGG_LANES}. Give 16, 32 or 64, or unset it.")
  endif()
  target_compile_definitions(exabragg_kernel_options INTERFACE EXABRAGG_LANES=${EXABRAGG_LANES})
endif()
if(EXABRAGG_PORTABLE)
  target_compile_definitions(exabragg_options INTERFACE EXABRAGG_PORTABLE)
endif()
