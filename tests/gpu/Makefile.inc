# `make check` builds this but cannot run it: tests/gpu/run does, on a machine with a GPU.
dist_check_SCRIPTS += tests/gpu/run tests/gpu/ddp_train.py

if HAVE_NCCL
check_PROGRAMS += tests/gpu/nccl_ranks
tests_gpu_nccl_ranks_SOURCES = \
  tests/gpu/check.cc \
  tests/gpu/collective.cc \
  tests/gpu/collective.h \
  tests/gpu/copies.cc \
  tests/gpu/copies.h \
  tests/gpu/die.h \
  tests/gpu/life_cycle.cc \
  tests/gpu/main.cc \
  tests/gpu/modes.h \
  tests/gpu/rank.cc \
  tests/gpu/rank.h \
  tests/gpu/speed.cc
tests_gpu_nccl_ranks_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_gpu_nccl_ranks_LDFLAGS = $(CUDA_LDFLAGS) -export-dynamic -Wl,--as-needed
tests_gpu_nccl_ranks_LDADD = tests/oracle/liboracle.a libweft_cli.la libweft.la -lcudart_static -lrt
endif
