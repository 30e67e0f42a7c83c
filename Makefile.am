ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include -I$(srcdir)/src $(PMIX_CFLAGS) $(HWLOC_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -fno-semantic-interposition \
	-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)

include_HEADERS = include/tutti.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = tutti.pc

bin_PROGRAMS =
noinst_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
UNINSTALL_FILES =
EXTRA_DIST = autogen.sh README.md scripts $(srcdir)/doc/*.md $(srcdir)/doc/*.svg

include src/Makefile.inc
include bench/Makefile.inc
include tests/Makefile.inc

uninstall-local:
	rm -f $(UNINSTALL_FILES)
