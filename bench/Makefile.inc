bin_PROGRAMS += tutti-bench
tutti_bench_SOURCES = \
	bench/main.c
tutti_bench_LDADD = libtutti.la
