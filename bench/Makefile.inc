# The benchmarks share the library's vocabulary and parsers, and otherwise use only its header.
noinst_LTLIBRARIES += libworkload.la
libworkload_la_SOURCES = bench/pattern.c bench/pattern.h bench/samples.h bench/workload.c \
	bench/workload.h src/base/names.c src/base/text.c

noinst_LTLIBRARIES += libusecuda.la
libusecuda_la_SOURCES = bench/cuda.c bench/cuda.h src/gpu/cuda/driver.c

bin_PROGRAMS += tutti-bench
tutti_bench_SOURCES = bench/main.c bench/measure.c bench/measure.h bench/options.c \
	bench/options.h bench/output.c bench/output.h bench/tune.c bench/tune.h
tutti_bench_LDADD = libworkload.la libusecuda.la libtutti.la

EXTRA_DIST += bench/applications bench/communicators.c bench/compare bench/costs \
	bench/fabrics bench/simgrid/main.c bench/simgrid/player.c bench/simgrid/player.h \
	bench/one_call.c bench/pytorch.py bench/uplink \
	bench/messages.c bench/mpi_calls.c bench/mpi_calls.h bench/mpi_times.c \
	bench/overlap.c bench/oversubscribed.c \
	bench/repeat.c bench/startup.c bench/still_helper.c

# Built on request: make cliffs floors
EXTRA_PROGRAMS = cliffs floors
cliffs_SOURCES = bench/cliffs.c
cliffs_LDADD = libworkload.la libusecuda.la libtutti.la
cliffs_LDFLAGS = -no-install
floors_SOURCES = bench/floors.c
floors_CFLAGS = $(AM_CFLAGS) -ftree-vectorize -funroll-loops -march=native
floors_LDADD = libtutti.la
floors_LDFLAGS = -no-install
CLEANFILES += $(EXTRA_PROGRAMS)
