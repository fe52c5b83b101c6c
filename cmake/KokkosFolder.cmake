# Sets Kokkos_DIR to the folder of an installed Kokkos, if there is one, without loading it.
set(suffixes lib/cmake/Kokkos lib64/cmake/Kokkos lib/${CMAKE_LIBRARY_ARCHITECTURE}/cmake/Kokkos)

# One that the user chose is the only candidate: another might have another backend.
set(chosen ${Kokkos_DIR} ${Kokkos_ROOT} $ENV{Kokkos_DIR} $ENV{Kokkos_ROOT} $ENV{KOKKOS_ROOT})
list(FILTER chosen EXCLUDE REGEX "-NOTFOUND$")
if(chosen)
  list(GET chosen 0 prefixes)
else()
  cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}" TO_CMAKE_PATH_LIST listed)
  set(prefixes ${CMAKE_PREFIX_PATH} ${listed} $ENV{CONDA_PREFIX} ${CMAKE_SYSTEM_PREFIX_PATH})
  # Last, the one that scripts/build-debian-kokkos made.
  include(${CMAKE_CURRENT_LIST_DIR}/Cache.cmake)
  if(EXISTS "${user_cache}/kokkos/complete")
    list(APPEND prefixes "${user_cache}/kokkos")
  endif()
endif()

find_path(
  kokkos_folder KokkosConfig.cmake
  PATHS ${prefixes}
  PATH_SUFFIXES ${suffixes}
  NO_DEFAULT_PATH NO_CACHE)
if(kokkos_folder)
  set(Kokkos_DIR "${kokkos_folder}" CACHE PATH "The folder of KokkosConfig.cmake" FORCE)
elseif(chosen)
  message(FATAL_ERROR "There is no Kokkos in ${prefixes}. Set Kokkos_ROOT to the prefix of one, "
                      "which holds lib/cmake/Kokkos, or unset it and Kokkos_DIR.")
endif()
