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
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.1], [], [TUTTI_MISSING([hwloc], [libhwloc-dev], [hwloc-devel])])

# TUTTI_OPTIONAL(NAME, WHAT-IS-LOST, DEBIAN-PACKAGES, FEDORA-PACKAGE)
# For a part whose headers have not been found. It is left out, unless --with-NAME asks for it.
left_out=
AC_DEFUN([TUTTI_OPTIONAL], [AS_IF([test "$with_$1" = yes], [TUTTI_MISSING([$1], [$3], [$4])])
left_out="$left_out
  $1, so $2: install $3 (Debian, Ubuntu) or $4 (Fedora, RHEL)"])

# These two need only headers, since their libraries are loaded at run time.
AC_ARG_WITH([pmix], [AS_HELP_STRING([--with-pmix], [insist on PMIx @<:@used if it is found@:>@])])
have_pmix=no
AS_IF([test "$with_pmix" != no], [PKG_CHECK_MODULES([PMIX], [pmix >= 4], [have_pmix=yes], [:])])
AS_IF([test "$have_pmix" = no], [TUTTI_OPTIONAL([pmix],
  [Open MPI's mpirun and srun --mpi=pmix cannot start a program that links Tutti], [libpmix-dev], [pmix-devel])])
AM_CONDITIONAL([WITH_PMIX], [test "$have_pmix" = yes])
# The loader then looks for libpmix where the linker would have found it.
for word in $PMIX_LIBS; do
  AS_CASE([$word],
    [-L*], [PMIX_RUNPATH="$PMIX_RUNPATH -Wl,--enable-new-dtags -Wl,-rpath -Wl,$(echo "$word" | cut -c 3-)"])
done
AC_SUBST([PMIX_RUNPATH])

AC_ARG_WITH([verbs], [AS_HELP_STRING([--with-verbs], [insist on RDMA @<:@used if it is found@:>@])])
have_verbs=no
AS_IF([test "$with_verbs" != no],
  [AC_CHECK_DECL([mlx5dv_wr_set_dc_addr_stream],
    [AC_CHECK_DECL([rdma_set_local_ece], [have_verbs=yes], [], [#include <rdma/rdma_cma.h>])], [],
    [#include <infiniband/mlx5dv.h>])])
AS_IF([test "$have_verbs" = no], [TUTTI_OPTIONAL([verbs], [nodes talk by TCP and never by RDMA],
  [libibverbs-dev and librdmacm-dev, 37 or later], [rdma-core-devel])])
AM_CONDITIONAL([WITH_VERBS], [test "$have_verbs" = yes])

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
AS_IF([test -n "$left_out"], [AC_MSG_WARN([this build lacks:$left_out
make check needs both.])])
