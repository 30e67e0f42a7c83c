# All of the library's code, which tutti-info and the unit tests link too, to reach its inside.
noinst_LTLIBRARIES += libparts.la
libparts_la_SOURCES = \
	src/base/blocks.h src/base/clock.h src/base/error.c src/base/error.h src/base/fork.c \
	src/base/fork.h src/base/graph.c src/base/graph.h src/base/handles.c src/base/handles.h \
	src/base/list.h src/base/names.c src/base/names.h src/base/place.h src/base/rounding.h \
	src/base/settings.c src/base/settings.h src/base/shape.h src/base/signature.c \
	src/base/signature.h src/base/text.c src/base/text.h src/base/thread.h src/base/util.h \
	src/datatype/datatype.c src/datatype/datatype.h src/datatype/pack.c src/datatype/view.c \
	src/datatype/view.h \
	src/topo/choose.c src/topo/host.c src/topo/host.h src/topo/nics.c src/topo/nics.h \
	src/topo/places.c src/topo/places.h src/topo/shared.c src/topo/switch.c src/topo/switch.h \
	src/boot/boot.c src/boot/boot.h src/boot/directory.c src/boot/directory.h src/boot/group.c \
	src/boot/pmi.c src/boot/rendezvous.c src/boot/rendezvous.h src/boot/rounds.c \
	src/boot/master/address.c src/boot/master/client.c src/boot/master/line.c \
	src/boot/master/master.h src/boot/master/protocol.h src/boot/master/server.c \
	src/boot/master/store.c \
	src/mem/arena.c src/mem/arena.h src/mem/copy.c src/mem/copy.h src/mem/handoff.c \
	src/mem/handoff.h src/mem/heap.c src/mem/heap.h src/mem/processor.c src/mem/processor.h \
	src/mem/watch.c src/mem/watch.h \
	src/reduce/half.h src/reduce/kernels.h src/reduce/reduce.c src/reduce/reduce.h \
	src/reduce/scaling.c src/reduce/scaling.h \
	src/gpu/cuda/arithmetic.c src/gpu/cuda/contexts.c src/gpu/cuda/driver.c \
	src/gpu/cuda/driver.h src/gpu/cuda/events.c src/gpu/cuda/events.h src/gpu/cuda/gpu.c \
	src/gpu/cuda/gpu.h src/gpu/cuda/kernel.c src/gpu/cuda/kernel.h src/gpu/cuda/launch.c \
	src/gpu/cuda/launch.h src/gpu/cuda/mapping.c src/gpu/cuda/mapping.h src/gpu/cuda/ptx.c \
	src/gpu/cuda/ptx.h src/gpu/cuda/scratch.c src/gpu/cuda/scratch.h \
	src/net/bounce.c src/net/cancel.c src/net/exchange.c src/net/index.c src/net/index.h \
	src/net/ip.h src/net/net.c src/net/net.h src/net/one_sided.h src/net/outbox.c \
	src/net/peer.c src/net/peer.h src/net/progress.c src/net/receive.c \
	src/net/rendezvous_receive.c src/net/rendezvous_send.c src/net/send.c src/net/transport.h \
	src/net/unexpected.c src/net/wildcards.c \
	src/net/multicast/broadcast.c src/net/multicast/group.c src/net/multicast/group.h \
	src/net/multicast/multicast.h src/net/multicast/state.h src/net/multicast/votes.c \
	src/net/shm/shm.c src/net/shm/shm.h \
	src/net/tcp/address.c src/net/tcp/address.h src/net/tcp/connect.c src/net/tcp/listener.c \
	src/net/tcp/listener.h src/net/tcp/liveness.c src/net/tcp/liveness.h src/net/tcp/reach.c \
	src/net/tcp/routes.c src/net/tcp/socket.h src/net/tcp/stripes.c src/net/tcp/stripes.h \
	src/net/tcp/tcp.c src/net/tcp/tcp.h \
	src/shm/allgather.c src/shm/allreduce.c src/shm/channel.c src/shm/channel.h \
	src/shm/copy_in_out.c src/shm/credits.c src/shm/distance.c src/shm/distance.h \
	src/shm/gatherv.c src/shm/halo.c src/shm/layout.c src/shm/layout.h src/shm/node.c \
	src/shm/node.h src/shm/pattern.h src/shm/reduce_scatter.c src/shm/scan.c src/shm/scatter.c \
	src/shm/scatterv.c src/shm/sliced.c src/shm/slot.h src/shm/small.h src/shm/small_uneven.h \
	src/shm/swapped_slices.c src/shm/uneven.h src/shm/waiting.c src/shm/zero_copy.c \
	src/shm/memory/bulk.c src/shm/memory/bulk.h src/shm/memory/pool.c src/shm/memory/pool.h \
	src/shm/tree/edges.c src/shm/tree/moves.c src/shm/tree/prefix.c src/shm/tree/rows.c \
	src/shm/tree/shape.c src/shm/tree/shape.h src/shm/tree/short_reduce.c \
	src/shm/tree/slices.c src/shm/tree/tree.h \
	src/plan/algorithm.c src/plan/algorithm.h src/plan/build.c src/plan/build_blocks.c \
	src/plan/build_vector.c src/plan/builder.h src/plan/choose.c src/plan/cost.c \
	src/plan/cost.h src/plan/layout.c src/plan/layout.h src/plan/levels.c src/plan/levels.h \
	src/plan/model.c src/plan/model.h src/plan/plan.h src/plan/predict.c src/plan/predict.h \
	src/plan/route.c src/plan/route.h src/plan/schedule.h src/plan/team.c src/plan/team.h \
	src/plan/tuning.c \
	src/plan/algorithms/aggregated.c src/plan/algorithms/bruck.c src/plan/algorithms/chain.c \
	src/plan/algorithms/circulant.c src/plan/algorithms/circulant.h \
	src/plan/algorithms/dissemination.c src/plan/algorithms/double_tree.c \
	src/plan/algorithms/gather.c src/plan/algorithms/halo.c src/plan/algorithms/knomial.c \
	src/plan/algorithms/knomial.h src/plan/algorithms/multicast.c \
	src/plan/algorithms/pairwise.c src/plan/algorithms/rabenseifner.c \
	src/plan/algorithms/recursive.c src/plan/algorithms/relay.c src/plan/algorithms/ring.c \
	src/plan/algorithms/scan.c src/plan/algorithms/scatter_allgather.c \
	src/plan/algorithms/splitting.c src/plan/algorithms/tree.c \
	src/exec/awaited.c src/exec/awaited.h src/exec/cache.c src/exec/cache.h src/exec/call.h \
	src/exec/compile.c src/exec/compile.h src/exec/context.c src/exec/context.h \
	src/exec/counters.c src/exec/counters.h src/exec/engine.h src/exec/execution.c \
	src/exec/execution.h src/exec/history.c src/exec/history.h src/exec/moves.c \
	src/exec/multicast.c src/exec/multicast.h src/exec/naming.c src/exec/naming.h \
	src/exec/neighbors.c src/exec/node_level.c src/exec/node_level.h src/exec/padding.c \
	src/exec/padding.h src/exec/pipeline.c src/exec/pipeline.h src/exec/regions.c \
	src/exec/regions.h src/exec/warm.c src/exec/warm.h \
	src/gpu/call.c src/gpu/call.h src/gpu/ipc.c src/gpu/ipc.h src/gpu/ipc_work.c \
	src/gpu/staging.c src/gpu/staging.h \
	src/fault/agreement.c src/fault/agreement.h src/fault/blame.c src/fault/blame.h \
	src/fault/control.c src/fault/control.h src/fault/dispatch.c src/fault/failure.c \
	src/fault/failure.h src/fault/findings.c src/fault/findings.h src/fault/stalls.c \
	src/fault/stalls.h src/fault/stragglers.c src/fault/stragglers.h src/fault/suspects.c \
	src/fault/suspects.h src/fault/watchdog.c src/fault/watchdog.h \
	src/progress/helper.c src/progress/helper.h src/progress/jobs.c src/progress/jobs.h \
	src/progress/message.c src/progress/message.h src/progress/progress.c \
	src/progress/progress.h src/progress/request.c src/progress/request.h src/progress/wait.c \
	src/progress/wait.h \
	src/rma/access.c src/rma/emulated.c src/rma/window.c src/rma/window.h \
	src/api/blocks.c src/api/check.h src/api/collectives.c src/api/collectives.h \
	src/api/comm.c src/api/job.h src/api/lowering.c src/api/memory.c src/api/neighbors.c \
	src/api/ops.c src/api/shrink.c src/api/small.h src/api/small_uneven.h src/api/split.c \
	src/api/streams.c src/api/table.h src/api/types.c src/api/types.h src/api/warm.c \
	src/api/warm.h src/api/warm_table.c src/api/warm_table.h src/api/windows.c \
	src/api/requests/messages.c src/api/requests/request.c src/api/requests/request.h \
	src/api/requests/waiting.c \
	src/api/job/end.c src/api/job/last_meeting.c src/api/job/start.c src/api/job/transports.c \
	src/api/job/transports.h \
	src/api/report/profile.c src/api/report/report.c src/api/report/report.h \
	src/api/report/samples.c src/api/report/samples.h src/api/report/trace.c \
	src/api/report/trace.h src/api/report/trace_file.c
libparts_la_LIBADD = libportable.la $(HWLOC_LIBS)

if WITH_PMIX
libparts_la_SOURCES += src/boot/pmix/library.c src/boot/pmix/library.h src/boot/pmix/pmix.c
else
libparts_la_SOURCES += src/boot/without_pmix.c
endif

if WITH_VERBS
libparts_la_SOURCES += \
	src/net/nic/dc.c src/net/nic/gid.c src/net/nic/gid.h src/net/nic/gpu_direct.c \
	src/net/nic/library.c src/net/nic/library.h src/net/nic/loopback.c \
	src/net/nic/memory_window.c src/net/nic/pool.c src/net/nic/pool.h src/net/nic/port.c \
	src/net/nic/port.h src/net/nic/proof.c src/net/nic/queue.c src/net/nic/queue.h \
	src/net/nic/rail.c src/net/nic/rail.h src/net/nic/registry.c src/net/nic/registry.h \
	src/net/nic/resolver.c src/net/nic/resolver.h \
	src/net/verbs/completion.c src/net/verbs/credit.c src/net/verbs/direct.c \
	src/net/verbs/multicast.c src/net/verbs/one_sided.c src/net/verbs/open.c \
	src/net/verbs/post.c src/net/verbs/receive.c src/net/verbs/retire.c src/net/verbs/ring.c \
	src/net/verbs/send.c src/net/verbs/state.h src/net/verbs/verbs.c src/net/verbs/verbs.h \
	src/net/verbs/paths/busy.c src/net/verbs/paths/cm.c src/net/verbs/paths/connection.c \
	src/net/verbs/paths/destination.c src/net/verbs/paths/failover.c \
	src/net/verbs/paths/handshake.c src/net/verbs/paths/hello.c src/net/verbs/paths/path.c \
	src/net/verbs/paths/remote.c src/net/verbs/paths/route.c
else
libparts_la_SOURCES += src/net/without_verbs.c
endif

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
	-Wl,-Bsymbolic-functions -Wl,-z,nodelete -Wl,-z,now $(PMIX_RUNPATH)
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
	src/mpi/calls.h src/mpi/communicators.c src/mpi/early.c src/mpi/early.h src/mpi/entries.c \
	src/mpi/errors.c src/mpi/exports.c src/mpi/fast.h src/mpi/functions.h src/mpi/host.c \
	src/mpi/host.h src/mpi/hosts_op.c src/mpi/interposer.c src/mpi/interposer.h src/mpi/jobs.c \
	src/mpi/lifecycle.c src/mpi/meeting.c src/mpi/moves.c src/mpi/operation.c \
	src/mpi/passed_on.c src/mpi/reductions.c src/mpi/sessions.c src/mpi/shadows.c \
	src/mpi/standard_abi.h src/mpi/topology.c src/mpi/ulfm.c src/mpi/unserved.c \
	src/mpi/types/buffers.c src/mpi/types/buffers.h src/mpi/types/derived.c \
	src/mpi/types/device.c src/mpi/types/flatten.c src/mpi/types/packing.c \
	src/mpi/types/types.c src/mpi/types/types.h \
	src/mpi/requests/completion.c src/mpi/requests/holds.c src/mpi/requests/messages.c \
	src/mpi/requests/requests.c src/mpi/requests/requests.h src/mpi/requests/table.c \
	src/mpi/requests/table.h \
	src/base/names.c src/base/text.c src/gpu/cuda/driver.c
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
lib_LTLIBRARIES += libtutti-mpi-abi.la
libtutti_mpi_abi_la_SOURCES = $(INTERPOSER)
libtutti_mpi_abi_la_CPPFLAGS = $(AM_CPPFLAGS) -DTT_STANDARD_ABI
libtutti_mpi_abi_la_LDFLAGS = $(INTERPOSER_FLAGS)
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
	src/tools/check.c src/tools/check.h src/tools/measure_ports.c src/tools/paths.c \
	src/tools/report.c src/tools/report.h src/tools/saved_node.c src/tools/ports.h \
	src/tools/workload.c src/tools/workload.h
tutti_info_LDADD = libparts.la
tutti_info_LDFLAGS = $(PMIX_RUNPATH)
if WITH_VERBS
tutti_info_SOURCES += src/tools/ports.c
else
tutti_info_SOURCES += src/tools/without_verbs.c
endif

# pip builds these, through setup.py.
EXTRA_DIST += pyproject.toml setup.py $(srcdir)/src/python/c10d/*pp $(srcdir)/src/python/native/*.[ch] \
	$(srcdir)/src/python/tutti/*.py $(srcdir)/src/python/tutti/*.pyi src/python/tutti/py.typed
