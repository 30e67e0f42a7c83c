# All of the library's code, which tutti-info and the unit tests link too, to reach its inside.
noinst_LTLIBRARIES += libparts.la
libparts_la_SOURCES = \
	src/base/blocks.h src/base/clock.h src/base/error.c src/base/error.h src/base/fork.c \
	src/base/fork.h src/base/list.h src/base/rounding.h \
	src/base/names.c src/base/names.h src/base/place.h src/base/processor.c \
	src/base/processor.h src/base/settings.c src/base/settings.h src/base/shape.h \
	src/base/signature.c src/base/signature.h \
	src/base/text.c src/base/text.h src/base/thread.h src/base/util.h \
	src/topo/choose.c src/topo/host.c src/topo/host.h src/topo/nics.c src/topo/nics.h \
	src/topo/places.c src/topo/places.h \
	src/boot/boot.c src/boot/boot.h src/boot/directory.c src/boot/directory.h \
	src/boot/group.c src/boot/pmi.c src/boot/pmix.c \
	src/reduce/half.h src/reduce/kernels.h src/reduce/reduce.c src/reduce/reduce.h \
	src/mem/arena.c src/mem/arena.h src/mem/claiming.c src/mem/claiming.h \
	src/mem/handoff.c src/mem/handoff.h src/mem/heap.c \
	src/mem/heap.h src/mem/streaming.c src/mem/streaming.h src/mem/watch.c src/mem/watch.h \
	src/gpu/arithmetic.c src/gpu/driver.c src/gpu/driver.h src/gpu/gpu.c src/gpu/gpu.h \
	src/gpu/kernel.c src/gpu/kernel.h src/gpu/launch.c src/gpu/launch.h src/gpu/mapping.c \
	src/gpu/mapping.h src/gpu/marks.c src/gpu/marks.h src/gpu/ptx.c src/gpu/ptx.h \
	src/gpu/scratch.c src/gpu/scratch.h \
	src/net/index.c src/net/index.h src/net/tcp/listener.c src/net/tcp/listener.h \
	src/net/tcp/reach.c src/net/tcp/routes.c \
	src/net/bounce.c src/net/ip.h src/net/net.c src/net/net.h src/net/one_sided.h \
	src/net/peer.h src/net/receive.c src/net/send.c src/net/shm/shm.c src/net/shm/shm.h \
	src/net/tcp/address.c src/net/tcp/address.h src/net/tcp/connect.c src/net/tcp/lifeline.c \
	src/net/tcp/lifeline.h src/net/tcp/socket.h src/net/tcp/tcp.c src/net/tcp/tcp.h \
	src/net/transport.h src/net/verbs/cm.c src/net/verbs/connection.c src/net/verbs/dc.c \
	src/net/verbs/direct.c src/net/verbs/failover.c src/net/verbs/gid.c src/net/verbs/gid.h \
	src/net/verbs/gpu_direct.c src/net/verbs/hello.c src/net/verbs/library.c \
	src/net/verbs/library.h src/net/verbs/one_sided.c src/net/verbs/open.c \
	src/net/verbs/path.c src/net/verbs/pool.c src/net/verbs/pool.h src/net/verbs/port.c \
	src/net/verbs/port.h src/net/verbs/queue.c src/net/verbs/queue.h src/net/verbs/rail.c \
	src/net/verbs/rail.h src/net/verbs/registry.c src/net/verbs/registry.h \
	src/net/verbs/remote.c src/net/verbs/state.h src/net/verbs/stream.c src/net/verbs/verbs.c \
	src/net/verbs/verbs.h src/net/verbs/work.c \
	src/node/allreduce.c src/node/allreduce.h src/node/channel.c src/node/channel.h \
	src/node/deal.c src/node/exchange.c src/node/family.c src/node/family.h src/node/fetch.c \
	src/node/in_heap.c src/node/node.c src/node/node.h src/node/pattern.h src/node/reduce.c \
	src/node/scan.c src/node/share.c src/node/sliced.c src/node/small.h src/node/traded_slices.c \
	src/node/transfer.c src/node/tree.c \
	src/algo/algorithm.c src/algo/algorithm.h src/algo/bruck.c src/algo/build.c \
	src/algo/chain.c src/algo/choose.c src/algo/circulant.c src/algo/circulant.h \
	src/algo/cost.c src/algo/cost.h src/algo/dissemination.c src/algo/double_tree.c \
	src/algo/gather.c src/algo/knomial.h src/algo/layout.c src/algo/layout.h src/algo/model.c \
	src/algo/model.h src/algo/pairwise.c src/algo/plan.h src/algo/predict.c \
	src/algo/predict.h src/algo/rabenseifner.c src/algo/recursive.c src/algo/ring.c \
	src/algo/scan.c src/algo/scatter_allgather.c src/algo/schedule.h src/algo/splitting.c \
	src/algo/team.c src/algo/team.h src/algo/tree.c src/algo/tuning.c \
	src/engine/access.c src/engine/agreement.c src/engine/agreement.h src/engine/arrivals.c \
	src/engine/arrivals.h src/engine/awaited.c src/engine/awaited.h src/engine/blame.c \
	src/engine/blame.h src/engine/cache.c src/engine/cache.h src/engine/call.h \
	src/engine/census.c src/engine/census.h src/engine/context.c src/engine/context.h \
	src/engine/device.c src/engine/device.h src/engine/direct.c src/engine/engine.c \
	src/engine/engine.h src/engine/errands.c src/engine/findings.c src/engine/findings.h \
	src/engine/helper.c src/engine/history.c src/engine/history.h src/engine/ipc.c \
	src/engine/ipc.h src/engine/ipc_shares.c src/engine/lane.c src/engine/lane.h \
	src/engine/learning.c src/engine/message.c src/engine/message.h src/engine/mirror.c \
	src/engine/mirror.h src/engine/notices.c src/engine/notices.h src/engine/padding.c \
	src/engine/padding.h src/engine/routine.c src/engine/routine.h src/engine/run.c \
	src/engine/run.h src/engine/suspects.c src/engine/suspects.h src/engine/wait.c \
	src/engine/wait.h src/engine/watchdog.c src/engine/watchdog.h src/engine/window.c \
	src/engine/window.h \
	src/core/blocks.c src/core/check.h src/core/collectives.c src/core/collectives.h \
	src/core/comm.c src/core/farewell.c src/core/job.c src/core/job.h src/core/memory.c \
	src/core/messages.c src/core/ops.c src/core/report.c src/core/request.c \
	src/core/request.h src/core/shrink.c src/core/small.h src/core/split.c src/core/streams.c \
	src/core/trace.c src/core/trace.h src/core/transports.c src/core/windows.c
libparts_la_LIBADD = libportable.la $(PMIX_LIBS) $(HWLOC_LIBS)

# The kernels, once for each vector width. No fused multiply-add: all must round alike.
KERNEL_FLAGS = $(AM_CFLAGS) -ftree-vectorize -funroll-loops -fopenmp-simd -ffp-contract=off \
	-fno-trapping-math
noinst_LTLIBRARIES += libportable.la
libportable_la_SOURCES = src/reduce/kernels.c
libportable_la_CFLAGS = $(KERNEL_FLAGS)
if X86_64
noinst_LTLIBRARIES += libavx2.la libavx512.la
libparts_la_LIBADD += libavx2.la libavx512.la
libavx2_la_SOURCES = src/reduce/kernels.c
libavx2_la_CFLAGS = $(KERNEL_FLAGS) -DTT_KERNELS=tt_kernels_avx2 -mavx2 -mf16c
libavx512_la_SOURCES = src/reduce/kernels.c
libavx512_la_CFLAGS = $(KERNEL_FLAGS) -DTT_KERNELS=tt_kernels_avx512 -mf16c \
	-mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512
endif

# It is never unloaded, since the thread that watches memory may outlive a job. It is bound at
# once, since binding a function at its first call takes kilobytes of the caller's stack.
lib_LTLIBRARIES += libtutti.la
libtutti_la_SOURCES =
libtutti_la_LIBADD = libparts.la
libtutti_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(srcdir)/src/libtutti.map \
	-Wl,-Bsymbolic-functions -Wl,-z,nodelete -Wl,-z,now
EXTRA_libtutti_la_DEPENDENCIES = src/libtutti.map
EXTRA_DIST += src/libtutti.map

# Visibility means nothing to a static link, so the archive becomes one object whose inner names
# are local. Then it too offers only tutti_ names.
install-exec-hook:
	archive='$(DESTDIR)$(libdir)/libtutti.a'; \
	test ! -f "$$archive" || { \
	  $(LD) -r -o libtutti.o --whole-archive "$$archive" && \
	  $(OBJCOPY) --localize-hidden libtutti.o && \
	  rm -f "$$archive" && $(AR) crs "$$archive" libtutti.o && rm -f libtutti.o; }

# The interposer, once for each ABI. libtutti-mpi.so is a link to the default one.
INTERPOSER = \
	src/mpi/buffers.c src/mpi/buffers.h src/mpi/calls.h src/mpi/communicators.c src/mpi/device.c \
	src/mpi/early.c src/mpi/early.h src/mpi/entries.c src/mpi/errors.c src/mpi/exports.c \
	src/mpi/functions.h src/mpi/host.c src/mpi/host.h src/mpi/interposer.h src/mpi/lifecycle.c \
	src/mpi/moves.c src/mpi/packing.c src/mpi/passed_on.c src/mpi/reductions.c src/mpi/shadows.c \
	src/mpi/types.c src/mpi/types.h src/mpi/ulfm.c src/mpi/unserved.c \
	src/base/names.c src/base/text.c src/gpu/driver.c
INTERPOSER_FLAGS = -avoid-version -shared -Wl,-Bsymbolic-functions -Wl,-z,now
if WITH_OPENMPI
lib_LTLIBRARIES += libtutti-mpi-openmpi.la
libtutti_mpi_openmpi_la_SOURCES = $(INTERPOSER)
libtutti_mpi_openmpi_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENMPI_CFLAGS)
libtutti_mpi_openmpi_la_LDFLAGS = $(INTERPOSER_FLAGS)
endif
if WITH_MPICH
lib_LTLIBRARIES += libtutti-mpi-mpich.la
libtutti_mpi_mpich_la_SOURCES = $(INTERPOSER)
libtutti_mpi_mpich_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPICH_CFLAGS)
libtutti_mpi_mpich_la_LDFLAGS = $(INTERPOSER_FLAGS)
endif
if WITH_MPI
all-local: libtutti-mpi-$(MPI_ABI).la
	$(AM_V_at)$(LN_S) -f libtutti-mpi-$(MPI_ABI).so .libs/libtutti-mpi.so
install-exec-local:
	$(MKDIR_P) '$(DESTDIR)$(libdir)'
	$(LN_S) -f libtutti-mpi-$(MPI_ABI).so '$(DESTDIR)$(libdir)/libtutti-mpi.so'
UNINSTALL_FILES += '$(DESTDIR)$(libdir)/libtutti-mpi.so'
endif

bin_PROGRAMS += tutti-run
tutti_run_SOURCES = src/tools/run.c src/base/text.c src/mpi/early.c
tutti_run_CPPFLAGS = $(AM_CPPFLAGS) -DTT_LIBDIR='"$(libdir)"'
tutti_run_LDADD =

bin_PROGRAMS += tutti-info
tutti_info_SOURCES = \
	src/tools/devices.h src/tools/explain.c src/tools/explain.h src/tools/info.c \
	src/tools/check.c src/tools/check.h src/tools/measure_ports.c src/tools/saved_node.c src/tools/this_host.c
tutti_info_LDADD = libparts.la
