ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include -I$(srcdir)/src $(PMIX_CFLAGS) $(HWLOC_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -fno-semantic-interposition $(SANITIZE) \
	-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)

include_HEADERS = include/tutti.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = tutti.pc

# Made here and not by configure, since only make knows the folders in full.
cmakedir = $(libdir)/cmake/tutti
cmake_DATA = tutti-config.cmake tutti-config-version.cmake
$(cmake_DATA): Makefile $(cmake_DATA:=.in)
	$(AM_V_GEN)sed -e 's|@libdir[@]|$(libdir)|' -e 's|@includedir[@]|$(includedir)|' \
	  -e 's|@PACKAGE_VERSION[@]|$(PACKAGE_VERSION)|' $(srcdir)/$@.in >$@

bin_PROGRAMS =
noinst_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
UNINSTALL_FILES =
EXTRA_DIST = autogen.sh NEWS README.md scripts $(cmake_DATA:=.in)
CLEANFILES = $(cmake_DATA)

include src/Makefile.inc
include bench/Makefile.inc
include doc/Makefile.inc
include tests/Makefile.inc

uninstall-local:
	rm -f $(UNINSTALL_FILES)
