# Installs the C++ library, for find_package(exabragg). A wheel holds none of this.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The two public targets. The others are exported only because these link them.
add_library(exabragg_public INTERFACE)
target_link_libraries(exabragg_public INTERFACE exabragg exabragg_io)
add_library(exabragg_public_kernel INTERFACE)
target_link_libraries(exabragg_public_kernel INTERFACE exabragg_public exabragg_kernel_options)
set_target_properties(exabragg_public PROPERTIES EXPORT_NAME exabragg)
set_target_properties(exabragg_public_kernel PROPERTIES EXPORT_NAME kernel)
set_target_properties(exabragg PROPERTIES EXPORT_NAME exabragg_render)

# The headers get a folder of their own, since cctbx has a simtbx/ too.
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/exabragg)
target_include_directories(exabragg_options INTERFACE $<INSTALL_INTERFACE:${headers}>)
install(DIRECTORY policies simtbx DESTINATION ${headers} FILES_MATCHING PATTERN "*.hpp"
        PATTERN instances EXCLUDE)
install(
  TARGETS exabragg exabragg_io exabragg_kernel_options exabragg_model exabragg_options
          exabragg_public exabragg_public_kernel
  EXPORT exabraggTargets)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/exabragg)
configure_file(cmake/exabraggConfig.cmake.in exabraggConfig.cmake @ONLY)
write_basic_package_version_file(exabraggConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT exabraggTargets NAMESPACE exabragg:: DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/exabraggConfig.cmake
              ${PROJECT_BINARY_DIR}/exabraggConfigVersion.cmake DESTINATION ${package})
