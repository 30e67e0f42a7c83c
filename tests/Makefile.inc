# `make check` runs the quick tests, and `make check-all` those that need more packages too.
# LONG_TESTS=1 adds the sweeps and campaigns. doc/testing.md says what each proves.
TEST_EXTENSIONS = .sh
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(srcdir)/build-aux/tap-driver.sh --comments
SH_LOG_DRIVER = $(LOG_DRIVER)
AM_TESTS_ENVIRONMENT = export CMOCKA_MESSAGE_OUTPUT=TAP MPIRUN='$(MPIRUN)' SANITIZERS='$(SANITIZERS)';

UNIT_TESTS = tests/unit/addresses tests/unit/cache tests/unit/copies tests/unit/datatypes \
	tests/unit/kernels tests/unit/messages tests/unit/node tests/unit/ports tests/unit/settings tests/unit/tuning
SCRIPT_TESTS = tests/jobs.sh tests/algorithms.sh tests/threads.sh tests/model.sh tests/network.sh \
	tests/hazards.sh tests/embedding.sh tests/tools.sh tests/trouble.sh tests/faults.sh tests/gpu.sh
# The longest come first, so that a parallel run does not end with one of them alone.
SYSTEM_TESTS = tests/rdma.sh tests/install.sh tests/python.sh \
	 tests/slurm.sh tests/fuzz.sh tests/simulation.sh \
	tests/proof.sh tests/portable.sh tests/applications.sh tests/counts.sh tests/launchers.sh \
	tests/lines.sh tests/scale.sh tests/nics.sh tests/panic.sh tests/switches.sh
TESTS = $(UNIT_TESTS) tests/prove $(SCRIPT_TESTS)

check-all:
	$(MAKE) $(AM_MAKEFLAGS) check TESTS='$(SYSTEM_TESTS) $(SCRIPT_TESTS) $(UNIT_TESTS) tests/prove'

# The GPU tests on the real driver, and the times beside a baseline.
check-gpu:
	REAL_GPU=1 $(MAKE) $(AM_MAKEFLAGS) check TESTS=tests/gpu.sh
.PHONY: check-all check-gpu

check_PROGRAMS = tests/job
tests_job_SOURCES = \
	tests/scenarios/call.c tests/scenarios/call.h tests/scenarios/errors.c \
	tests/scenarios/cores.c tests/scenarios/forms.c tests/scenarios/gpu.c \
	tests/scenarios/job.h tests/scenarios/main.c tests/scenarios/memory.c \
	tests/scenarios/pitfalls.c tests/scenarios/random.c tests/scenarios/remapping.c \
	tests/scenarios/requests.c tests/scenarios/results.c tests/scenarios/sleeping.c \
	tests/scenarios/sockets.c tests/scenarios/strangers.c tests/scenarios/trouble.c \
	tests/scenarios/windows.c tests/scenarios/embedding.c tests/scenarios/process.c \
	tests/scenarios/scale.c tests/scenarios/datatypes.c tests/scenarios/neighbors.c \
	tests/scenarios/report.c tests/scenarios/broadcasts.c tests/scenarios/rendezvous.c \
	tests/scenarios/scaling.c tests/scenarios/several_jobs.c tests/scenarios/waiting.c \
	tests/scenarios/wildcards.c
tests_job_LDADD = tests/libreference.la libusecuda.la libtutti.la $(PMIX_LIBS)
tests_job_LDFLAGS = -no-install

check_PROGRAMS += conjugate-gradient
conjugate_gradient_SOURCES = doc/examples/conjugate_gradient.c
conjugate_gradient_LDADD = libtutti.la
conjugate_gradient_LDFLAGS = -no-install

check_PROGRAMS += tests/prove
tests_prove_SOURCES = \
	tests/proof/halo.c tests/proof/halo.h \
	tests/proof/machine.c tests/proof/machine.h tests/proof/main.c tests/proof/memory.c \
	tests/proof/proof.c tests/proof/proof.h tests/proof/terms.c tests/proof/terms.h

check_LTLIBRARIES = tests/libreference.la tests/saboteur.la
tests_libreference_la_SOURCES = tests/support/affine.h tests/support/expect.h \
	tests/support/holdings.h tests/support/reference.c tests/support/reference.h \
	tests/support/small_stack.h tests/support/twins.h
# Under these two, working out the expected results took most of a job's time.
tests_libreference_la_CFLAGS = $(AM_CFLAGS) -fno-sanitize=address,undefined
tests_saboteur_la_SOURCES = tests/support/saboteur.c
tests_saboteur_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere

check_LTLIBRARIES += tests/libunit.la
tests_libunit_la_SOURCES = tests/support/node_program.c tests/support/node_program.h \
	tests/support/placement.h tests/unit/unit.h
# Each unit test is the one source file of its name.
LDADD = tests/libunit.la tests/libreference.la libparts.la $(CMOCKA_LIBS)
check_PROGRAMS += $(UNIT_TESTS)

if WITH_MPI
SCRIPT_TESTS += tests/mpi.sh tests/harmless.sh
endif

# A folder beside a script of its name is given by its files, or make would take it for a copy of
# that script which is yet to be made.
EXTRA_DIST += $(SCRIPT_TESTS) $(SYSTEM_TESTS) \
	$(srcdir)/tests/applications/* $(srcdir)/tests/fuzz/* $(srcdir)/tests/lines/* \
	$(srcdir)/tests/mpi/* $(srcdir)/tests/portable/* $(srcdir)/tests/python/*.py tests/python/across-nodes \
	tests/exported-symbols tests/lab tests/outside tests/stored/first-release/tutti.h tests/stored/format-1.tune \
	tests/support/mpis.sh tests/support/switches.sh tests/support/pmix_switch.c \
	tests/support/strangers.py tests/support/as-node tests/support/circles.py tests/support/leaks.supp tests/support/model.sh tests/support/on-host \
	tests/support/nic-on-second-socket.xml tests/support/nics-beside-gpus.xml tests/support/tap.sh
CLEANFILES += $(SYSTEM_TESTS:.sh=.log) $(SYSTEM_TESTS:.sh=.trs)

# The verbs model. The tests find it in a folder of their own, under the names of the real libraries.
check_LTLIBRARIES += tests/model/libibverbs.la
tests_model_libibverbs_la_SOURCES = \
	tests/model/completions.c tests/model/configure.c tests/model/costs.c tests/model/counters.h \
	tests/model/device.c tests/model/fabric.c tests/model/memory.c tests/model/model.h \
	tests/model/nic.c tests/model/posting.c tests/model/queue_pairs.c tests/model/states.c \
	tests/model/multicast.c tests/model/windows.c tests/model/wire.c
tests_model_libibverbs_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere

# The stand-in for the CUDA driver, which is found in the same way.
check_LTLIBRARIES += tests/cuda/libcuda.la
tests_cuda_libcuda_la_SOURCES = tests/cuda/context.c tests/cuda/interpreter.c tests/cuda/memory.c \
	tests/cuda/stand_in.h tests/cuda/streams.c
tests_cuda_libcuda_la_LIBADD = tests/libreference.la
tests_cuda_libcuda_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere

check_PROGRAMS += tests/gpu-kernels gpu-times
tests_gpu_kernels_SOURCES = tests/cuda/kernels.c
tests_gpu_kernels_LDADD = tests/libreference.la libparts.la libusecuda.la
gpu_times_SOURCES = bench/gpu_times.c
gpu_times_LDADD = libparts.la libusecuda.la

check_PROGRAMS += tests/counts tests/hazards tests/conformance
tests_hazards_SOURCES = tests/verbs/hazards.c
tests_hazards_LDADD = tests/libreference.la libtutti.la
tests_hazards_LDFLAGS = -no-install -export-dynamic
tests_counts_SOURCES = tests/verbs/counts.c tests/verbs/meter.c tests/verbs/meter.h
tests_counts_LDADD = libtutti.la
tests_counts_LDFLAGS = -no-install -export-dynamic
tests_conformance_SOURCES = tests/verbs/conformance.c
tests_conformance_LDADD = -libverbs

# Its own folder comes first among the includes, since it names the header in quotes.
check_PROGRAMS += tests/first-release
tests_first_release_SOURCES = tests/stored/first-release/program.c
tests_first_release_LDADD = libtutti.la
tests_first_release_LDFLAGS = -no-install

check_PROGRAMS += tests/campaign tests/overrun tests/warm_calls tests/scarcity tests/soak
CREW = tests/faults/crew.c tests/faults/crew.h tests/faults/steps.c tests/faults/steps.h
tests_campaign_SOURCES = tests/faults/campaign.c $(CREW)
tests_overrun_SOURCES = tests/faults/overrun.c $(CREW)
tests_warm_calls_SOURCES = tests/faults/warm_calls.c $(CREW)
tests_warm_calls_LDFLAGS = -Wl,--wrap=calloc
tests_soak_SOURCES = tests/faults/soak.c
tests_scarcity_SOURCES = tests/faults/scarcity.c tests/faults/sabotage.c tests/faults/sabotage.h \
	$(CREW)
tests_scarcity_LDFLAGS = \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=strdup,--wrap=free \
	-Wl,--wrap=mmap,--wrap=madvise,--wrap=memfd_create,--wrap=fallocate,--wrap=fcntl,--wrap=fopen \
	-Wl,--wrap=socket,--wrap=bind,--wrap=connect,--wrap=listen,--wrap=accept4,--wrap=getsockname \
	-Wl,--wrap=setsockopt,--wrap=getsockopt,--wrap=send,--wrap=recv,--wrap=sendmsg,--wrap=recvmsg \
	-Wl,--wrap=epoll_create1,--wrap=epoll_ctl,--wrap=epoll_wait,--wrap=pthread_create \
	-Wl,--wrap=getrandom,--wrap=getifaddrs,--wrap=gethostname,--wrap=sched_getaffinity \
	-Wl,--wrap=getline,--wrap=__getdelim
