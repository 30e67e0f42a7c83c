AC_PREREQ([2.69])
AC_INIT([Tutti], [0.1.0], [], [tutti])
AC_CONFIG_SRCDIR([include/tutti.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([Tutti runs on Linux only])])
AC_PROG_CC
AC_PROG_LN_S
AM_PROG_AR
LT_INIT
AC_CHECK_TOOL([OBJCOPY], [objcopy])
AM_CONDITIONAL([X86_64], [test "$host_cpu" = x86_64])

# TUTTI_MISSING(WHAT, DEBIAN-PACKAGE, FEDORA-PACKAGE, [WAY-OUT])
# Collects what is missing, so that one run of configure names all of it.
missing=
AC_DEFUN([TUTTI_MISSING], [missing="$missing
  $1: install $2 (Debian, Ubuntu) or $3 (Fedora, RHEL)m4_ifval([$4], [, or pass $4])"])

PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing: install pkg-config])])
PKG_CHECK_MODULES([PMIX], [pmix >= 4], [], [TUTTI_MISSING([PMIx], [libpmix-dev], [pmix-devel])])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.1], [], [TUTTI_MISSING([hwloc], [libhwloc-dev], [hwloc-devel])])
# Only their headers: the libraries are loaded at run time.
AC_CHECK_DECL([mlx5dv_wr_set_dc_addr_stream], [],
  [TUTTI_MISSING([rdma-core 37 or later], [libibverbs-dev], [rdma-core-devel])],
  [#include <infiniband/mlx5dv.h>])
AC_CHECK_DECL([rdma_set_local_ece], [],
  [TUTTI_MISSING([librdmacm], [librdmacm-dev], [rdma-core-devel])], [#include <rdma/rdma_cma.h>])
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([ceil], [m])

AC_ARG_WITH([mpi],
  [AS_HELP_STRING([--with-mpi="MPICC..."], [more compiler wrappers to build an interposer for])
AS_HELP_STRING([--without-mpi], [build no MPI interposer])], [], [with_mpi=yes])
AC_ARG_VAR([MPICC], [the compiler wrapper of the MPI that libtutti-mpi.so is for])
AC_ARG_VAR([MPIRUN], [Open MPI's launcher, for the tests])
AC_PATH_PROGS([MPIRUN], [mpirun.openmpi mpirun])

# Each ABI gets its interposer from the first wrapper that has it. The first of all is the default.
AS_CASE([$with_mpi], [no], [wrappers=], [yes], [wrappers="${MPICC:-mpicc} mpicc.openmpi mpicc.mpich"],
  [wrappers="${MPICC:-mpicc} $with_mpi mpicc.openmpi mpicc.mpich"])
for wrapper in $wrappers; do
  mpi_command=$($wrapper -show 2>/dev/null) || continue
  mpi_cflags=
  for word in $mpi_command; do
    AS_CASE([$word],
      [-I*], [mpi_cflags="$mpi_cflags -isystem $(echo "$word" | cut -c 3-)"])
  done
  AC_MSG_CHECKING([the ABI of $wrapper])
  mpi_macros=$(echo '#include <mpi.h>' | $CC $mpi_cflags -E -dM - 2>/dev/null)
  AS_CASE([$mpi_macros],
    [*"define MPI_ABI_VERSION 1"*], [abi=abi],
    [*"define OPEN_MPI "*], [abi=openmpi], [*"define MPICH_NUMVERSION "*], [abi=mpich], [abi=unknown])
  AC_MSG_RESULT([$abi])
  AS_CASE([$abi$OPENMPI_WRAPPER], [openmpi],
    [OPENMPI_WRAPPER=$wrapper OPENMPI_CFLAGS=$mpi_cflags])
  AS_CASE([$abi$MPICH_WRAPPER], [mpich],
    [MPICH_WRAPPER=$wrapper MPICH_CFLAGS=$mpi_cflags])
  AS_IF([test "$abi" != unknown && test -z "$MPI_ABI"],
    [MPI_ABI=$abi])
done
AS_IF([test "$with_mpi" != no && test -z "$MPI_ABI"],
  [TUTTI_MISSING([MPI], [libopenmpi-dev and openmpi-bin], [openmpi-devel], [--without-mpi])])
m4_foreach_w([name], [MPI_ABI OPENMPI_CFLAGS MPICH_CFLAGS], [AC_SUBST(name)])
AM_CONDITIONAL([WITH_MPI], [test -n "$MPI_ABI"])
AM_CONDITIONAL([WITH_OPENMPI], [test -n "$OPENMPI_WRAPPER"])
AM_CONDITIONAL([WITH_MPICH], [test -n "$MPICH_WRAPPER"])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])

AS_IF([test -n "$missing"], [AC_MSG_ERROR([some dependencies are missing:$missing])])
AS_IF([test "$have_cmocka" = no],
  [AC_MSG_WARN([make check needs cmocka: install libcmocka-dev, or libcmocka-devel on Fedora])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])
AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST @<:@address,undefined@:>@])])
AS_CASE([$enable_sanitizers], [yes], [enable_sanitizers=address,undefined], [no], [enable_sanitizers=])
AS_IF([test -n "$enable_sanitizers"],
  [SANITIZE="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZE])
AC_SUBST([SANITIZERS], [$enable_sanitizers])

# The warnings that the dependencies' headers raise are not ours to fix.
PMIX_CFLAGS=$(echo " $PMIX_CFLAGS" | sed 's/ -I/ -isystem /g')
HWLOC_CFLAGS=$(echo " $HWLOC_CFLAGS" | sed 's/ -I/ -isystem /g')

AC_CONFIG_FILES([Makefile tutti.pc])
AC_OUTPUT
