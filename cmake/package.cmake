# `make package`: a Debian package, and an archive that works wherever it is unpacked.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU communication library")
set(CPACK_PACKAGE_DESCRIPTION
    "Collectives, messages, one-sided access and distributed FFTs on GPU and host memory.
Runs NCCL, MPI, NVSHMEM, OpenSHMEM and cuFFTMp programs.")
set(CPACK_PACKAGE_CONTACT "The Ferry project")
set(CPACK_PACKAGE_FILE_NAME ferry-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
# The rest is loaded only by the jobs that need it.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE libc)
string(REGEX MATCH "[0-9.]+" libc "${libc}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${libc})")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "binutils, libucx0")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libpmix2, libfftw3-single3, libfftw3-double3")
# With Makefiles, CPack would first build the tests.
set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON)
include(CPack)
