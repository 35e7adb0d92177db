# libtilec.so holds other projects' code, whose licences must travel with it. Their texts come from the build machine.

# The licence files of a conda package, which stay where it was unpacked.
function(conda_notices variable prefix package)
    set(folder "")
    file(GLOB records ${prefix}/conda-meta/${package}-[0-9]*.json)
    foreach(record ${records})
        file(READ ${record} json)
        string(JSON folder ERROR_VARIABLE absent GET "${json}" extracted_package_dir)
    endforeach()
    set(${variable} ${folder}/info/licenses/* PARENT_SCOPE)
endfunction()

# Installs the files that the first fruitful pattern matches.
function(install_notice part)
    foreach(pattern ${ARGN})
        file(GLOB files LIST_DIRECTORIES false ${pattern})
        foreach(file ${files})
            cmake_path(GET file FILENAME name)
            file(REAL_PATH ${file} file)
            install(FILES ${file} RENAME ${name} DESTINATION ${destination}/${part} COMPONENT ${component})
        endforeach()
        if(files)
            return()
        endif()
    endforeach()
    message(STATUS "No licence text was found for ${part}: add it before passing libtilec.so on")
endfunction()

function(install_notices destination component)
    llvm_config(llvm --prefix)
    conda_notices(conda ${llvm} llvmdev)
    install_notice(llvm ${conda} ${llvm}/LICENSE.TXT /usr/share/doc/llvm-*-dev/copyright /usr/share/licenses/llvm*/*)
    if(EXISTS /usr/share/common-licenses/Apache-2.0) # to which Debian's notice only refers
        install_notice(llvm /usr/share/common-licenses/Apache-2.0)
    endif()

    cmake_path(SET cuda NORMALIZE ${TILEC_LIBDEVICE}/../../..)
    conda_notices(conda ${cuda} cuda-nvvm-tools)
    install_notice(libdevice ${conda} ${cuda}/EULA.txt ${cuda}/LICENSE ${cuda}/*/nvidia_nvvm-*/licenses/*
                   /usr/share/doc/nvidia-cuda-toolkit/copyright)

    foreach(part jansson utf8proc)
        install_notice(${part} /usr/share/doc/lib${part}-dev/copyright /usr/share/licenses/*${part}*/*)
    endforeach()

    if(TILEC_z_STATIC)
        conda_notices(conda ${llvm} zlib)
        install_notice(zlib ${conda} /usr/share/doc/zlib1g-dev/copyright /usr/share/licenses/zlib*/*)
    endif()
    if(TILEC_zstd_STATIC)
        conda_notices(conda ${llvm} zstd-static)
        install_notice(zstd ${conda} /usr/share/doc/libzstd-dev/copyright /usr/share/licenses/*zstd*/*)
    endif()
endfunction()
