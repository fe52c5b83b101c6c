# Intel's GPUs. Unless it is told otherwise, icpx reorders sums and assumes that nothing is NaN, on
# the host as well. The option comes first because it would turn contraction back on.
set(dlpack_device kDLOneAPI)
set(kernel_options)
target_compile_options(
  exabragg_options BEFORE INTERFACE
  "$<$<CXX_COMPILER_ID:IntelLLVM>:-fp-model=precise;-Wno-overriding-option>")
