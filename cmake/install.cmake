# The installed package, and CPack's archive of it.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(plenum_package_dir ${CMAKE_INSTALL_DATADIR}/cmake/plenum)

install(DIRECTORY include/plenum TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/plenum)
install(TARGETS plenum EXPORT plenum INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT plenum NAMESPACE plenum:: FILE plenum-targets.cmake DESTINATION ${plenum_package_dir})

write_basic_package_version_file(plenum-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/plenum-config.cmake cmake/compiled.cmake ${PROJECT_BINARY_DIR}/plenum-config-version.cmake
        DESTINATION ${plenum_package_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME plenum-${PROJECT_VERSION})
  include(CPack)
endif()
