CALL_PAGES = doc/man/tutti_after_stream.3 doc/man/tutti_alloc.3 \
	doc/man/tutti_allreduce.3 doc/man/tutti_bcast.3 doc/man/tutti_collective.3 \
	doc/man/tutti_comm_create.3 doc/man/tutti_neighbor_alltoall.3 doc/man/tutti_type_create.3 \
	doc/man/tutti_comm_shrink.3 doc/man/tutti_comm_split.3 doc/man/tutti_init.3 \
	doc/man/tutti_send.3 doc/man/tutti_wait.3 doc/man/tutti_window_create.3
dist_man_MANS = doc/man/tutti-bench.1 doc/man/tutti-info.1 doc/man/tutti-run.1 $(CALL_PAGES)
nodist_man_MANS = tutti-settings.7
dist_doc_DATA = doc/examples/train.py doc/examples/tutti.sbatch
EXTRA_DIST += doc/man/settings.awk $(srcdir)/doc/*.md $(srcdir)/doc/*.svg
CLEANFILES += tutti-settings.7

tutti-settings.7: doc/settings.md doc/man/settings.awk
	$(AM_V_GEN)$(AWK) -f $(srcdir)/doc/man/settings.awk $(srcdir)/doc/settings.md >$@

# Each function leads to the page that declares it, and the forms with a request to tutti_wait.
FUNCTIONS = $$(sed -n 's/^ *\(tutti_[a-z_]*\);/\1/p' $(srcdir)/src/libtutti.map)
install-data-hook:
	for name in $(FUNCTIONS); do \
	  page=$$(cd $(srcdir) && grep -l "[ *]$$name(" $(CALL_PAGES)) || page=tutti_wait.3; \
	  test "$${page##*/}" = "$$name.3" || \
	    echo ".so man3/$${page##*/}" >'$(DESTDIR)$(man3dir)'/"$$name.3" || exit; \
	done

uninstall-hook:
	for name in $(FUNCTIONS); do rm -f '$(DESTDIR)$(man3dir)'/"$$name.3"; done
