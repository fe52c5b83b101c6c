find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 REQUIRED)

# NO_EXTRAS: pybind11's link-time optimisation breaks a CUDA module.
function(exabragg_add_module name library)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  target_link_libraries(${name} PRIVATE ${library})
  target_compile_options(${name} PRIVATE -O1) # Nothing here is hot, and it halves the build time.
  # So that a Kokkos, HDF5 or CUDA outside the system's folders loads without LD_LIBRARY_PATH.
  set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name} DESTINATION exabragg)
endfunction()

exabragg_add_module(_model exabragg_model model.cpp)
exabragg_add_module(_render exabragg render.cpp dlpack.cpp fit.cpp)
exabragg_add_module(_io exabragg_io io.cpp)
