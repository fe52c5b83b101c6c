# Sets user_cache to the folder in which the scripts leave Kokkos and bitshuffle.
set(user_cache "$ENV{XDG_CACHE_HOME}")
if(NOT user_cache)
  set(user_cache "$ENV{HOME}/.cache")
endif()
string(APPEND user_cache /exabragg)
