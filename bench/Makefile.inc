# The benchmarks share the library's vocabulary and parsers, and otherwise use only its header.
noinst_LTLIBRARIES += libworkload.la
libworkload_la_SOURCES = bench/pattern.c bench/pattern.h bench/samples.h bench/workload.c \
	bench/workload.h src/base/names.c src/base/text.c

bin_PROGRAMS += tutti-bench
tutti_bench_SOURCES = bench/main.c bench/measure.c bench/measure.h bench/options.c \
	bench/options.h bench/output.c bench/output.h bench/tune.c bench/tune.h
tutti_bench_LDADD = libworkload.la libtutti.la

if WITH_MPI
noinst_PROGRAMS += versus-mpi
versus_mpi_SOURCES = bench/versus.c
versus_mpi_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
versus_mpi_LDADD = libworkload.la libtutti.la $(MPI_LIBS)
versus_mpi_LDFLAGS = -no-install
endif
EXTRA_DIST += bench/applications bench/startup.c
