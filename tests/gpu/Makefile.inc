# `make check` builds this but cannot run it: tests/gpu/run does, on a machine with a GPU.
dist_check_SCRIPTS += tests/gpu/run tests/gpu/ddp_train.py tests/gpu/subgroups.py tests/gpu/jobs.py tests/gpu/speed.py \
  tests/gpu/transformer.py tests/gpu/one_sided.py
dist_check_DATA += $(addprefix tests/gpu/one_sided/,cases.cu checks.cuh rank.cuh timing.cuh)

if HAVE_NCCL
check_PROGRAMS += tests/gpu/nccl_ranks
nodist_tests_gpu_nccl_ranks_SOURCES = tests/gpu/gpu.unit.cc
tests_gpu_nccl_ranks_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_gpu_nccl_ranks_LDFLAGS = $(CUDA_LDFLAGS) -export-dynamic -Wl,--as-needed
tests_gpu_nccl_ranks_LDADD = tests/oracle/liboracle.a libweft_cli.la libweft.la -lcudart_static -lrt
endif
