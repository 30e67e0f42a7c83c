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
PKG_CHECK_MODULES([PMIX], [pmix >= 3], [], [TUTTI_MISSING([PMIx], [libpmix-dev], [pmix-devel])])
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
  [AS_HELP_STRING([--without-mpi], [do not build libtutti-mpi.so, the MPI interposer])],
  [], [with_mpi=yes])
AC_ARG_VAR([MPICC], [the compiler wrapper of the MPI that libtutti-mpi.so is for])
AC_ARG_VAR([MPIRUN], [Open MPI's launcher, for the tests])
AC_PATH_PROGS([MPIRUN], [mpirun.openmpi mpirun])
AS_IF([test "$with_mpi" != no], [
  AC_PATH_PROGS([MPICC], [mpicc])
  AS_IF([test -n "$MPICC" && mpi_command=$($MPICC -show 2>/dev/null)], [
    for word in $mpi_command; do
      AS_CASE([$word],
        [-I*], [MPI_CFLAGS="$MPI_CFLAGS $word"],
        [-L*|-l*|-Wl,*], [MPI_LIBS="$MPI_LIBS $word"])
    done])
  saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $MPI_CFLAGS"
  AC_CHECK_HEADER([mpi.h], [],
    [TUTTI_MISSING([MPI], [libopenmpi-dev and openmpi-bin], [openmpi-devel], [--without-mpi])])
  CPPFLAGS=$saved_CPPFLAGS])
AC_SUBST([MPI_CFLAGS])
AC_SUBST([MPI_LIBS])
AM_CONDITIONAL([WITH_MPI], [test "$with_mpi" != no])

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
  [CFLAGS="$CFLAGS -fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZERS], [$enable_sanitizers])

# The warnings that the dependencies' headers raise are not ours to fix.
PMIX_CFLAGS=$(echo " $PMIX_CFLAGS" | sed 's/ -I/ -isystem /g')
HWLOC_CFLAGS=$(echo " $HWLOC_CFLAGS" | sed 's/ -I/ -isystem /g')
MPI_CFLAGS=$(echo " $MPI_CFLAGS" | sed 's/ -I/ -isystem /g')

AC_CONFIG_FILES([Makefile tutti.pc])
AC_OUTPUT
