add_compile_options(-Wall -Wextra)
if(EXABRAGG_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# Options that every user of the headers needs, since a policy of one's own compiles the kernel.
add_library(exabragg_options INTERFACE)
target_compile_features(exabragg_options INTERFACE cxx_std_20)
target_include_directories(exabragg_options INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
# Without contraction, two instantiations of the kernel round alike. The other three let loops
# over lanes vectorise, and change no value.
target_compile_options(
  exabragg_options INTERFACE -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  if(EXABRAGG_NATIVE)
    target_compile_options(exabragg_options INTERFACE -march=native -mprefer-vector-width=512)
  else()
    target_compile_options(exabragg_options INTERFACE -mavx2 -mfma)
  endif()
endif()
