# What `cmake --install` and `cpack` ship. Its parts find each other by relative paths, so it can be moved as a whole.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries are installed") # never lib64: Debian's CMake does not look there
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tilec PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(libtilec PROPERTIES EXPORT_NAME compiler)
set_target_properties(tilec-runtime-static PROPERTIES EXPORT_NAME runtime)
set_target_properties(tilec-runtime-shared PROPERTIES EXPORT_NAME runtime-shared)
install(TARGETS tilec libtilec tilec-runtime-static tilec-runtime-shared EXPORT tilec-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tilec-sim)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tilec TYPE INCLUDE)

# find_package(tilec)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/tilec)
write_basic_package_version_file(tilec-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT tilec-targets NAMESPACE tilec:: DESTINATION ${package})
install(FILES tilec-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/tilec-config-version.cmake DESTINATION ${package})

# pkg-config
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
function(install_pc library description)
    configure_file(library.pc.in ${library}.pc @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pc(tilec "${PROJECT_DESCRIPTION}")
install_pc(tilec-runtime "Launches the kernels that tilec compiled")

# The command writes these from its table of flags.
function(install_emitted flag folder name)
    add_custom_command(OUTPUT ${name} COMMAND tilec ${flag} -o ${name} DEPENDS tilec VERBATIM)
    target_sources(tilec-emitted PRIVATE ${name})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name} DESTINATION ${folder})
endfunction()
add_custom_target(tilec-emitted ALL)
install_emitted(--emit-man ${CMAKE_INSTALL_MANDIR}/man1 tilec.1)
install_emitted(--emit-completion=bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions tilec.bash)
install_emitted(--emit-completion=zsh ${CMAKE_INSTALL_DATADIR}/zsh/site-functions _tilec)
install_emitted(--emit-completion=fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d tilec.fish)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/src/editors DESTINATION ${CMAKE_INSTALL_DATADIR}/tilec)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC
        PATTERN __pycache__ EXCLUDE PATTERN quickstart.sh EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
include(notices.cmake)
install_notices(${CMAKE_INSTALL_DOCDIR}/licenses Unspecified)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME tilec-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
