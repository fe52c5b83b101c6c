find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 REQUIRED)
find_path(dlpack_folder dlpack/dlpack.h HINTS ${dlpack_ROOT} ENV dlpack_ROOT ENV CONDA_PREFIX
          PATH_SUFFIXES include)
if(NOT dlpack_folder)
  message(FATAL_ERROR "dlpack/dlpack.h was not found. Install it (Debian's libdlpack-dev, "
                      "conda-forge's dlpack) and, if it is not the system's, set dlpack_ROOT.")
endif()
file(STRINGS ${dlpack_folder}/dlpack/dlpack.h known_device REGEX " ${dlpack_device} =")
if(NOT known_device)
  set(old_folder ${dlpack_folder})
  unset(dlpack_folder CACHE)
  message(FATAL_ERROR "The dlpack/dlpack.h in ${old_folder} lacks ${dlpack_device}. Install DLPack "
                      "0.7 or later (conda-forge's dlpack), and set dlpack_ROOT to its prefix.")
endif()

# NO_EXTRAS: pybind11's link-time optimisation breaks a module that holds a GPU's code.
function(exabragg_add_module name library)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  target_link_libraries(${name} PRIVATE ${library})
  target_compile_options(${name} PRIVATE -O1) # Nothing here is hot, and it halves the build time.
  # So that a Kokkos, HDF5 or GPU runtime in another folder loads without LD_LIBRARY_PATH.
  set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name} DESTINATION exabragg)
endfunction()

exabragg_add_module(_model exabragg_model model.cpp experiment.cpp materials.cpp prediction.cpp rays.cpp series.cpp)
exabragg_add_module(_render exabragg render.cpp dlpack.cpp fit.cpp refine.cpp)
target_include_directories(_render SYSTEM PRIVATE ${dlpack_folder})
set_source_files_properties(
  dlpack.cpp PROPERTIES COMPILE_DEFINITIONS EXABRAGG_DLPACK_DEVICE=${dlpack_device})
exabragg_add_module(_io exabragg_io io.cpp)
