# Stand-ins for CUDA's, HIP's and NCCL's libraries. A test loads one by its path before it starts the plugin.
check_LTLIBRARIES += tests/fake_gpu/libcuda.la tests/fake_gpu/libamdhip64.la tests/fake_gpu/libnccl.la
fake_gpu_sources = tests/fake_gpu/card.cc tests/fake_gpu/card.h
fake_gpu_flags = -module -avoid-version -shared -rpath /nowhere

tests_fake_gpu_libcuda_la_SOURCES = $(fake_gpu_sources) tests/fake_gpu/cuda.cc tests/fake_gpu/cuda_copies.cc
tests_fake_gpu_libcuda_la_LDFLAGS = $(fake_gpu_flags)
tests_fake_gpu_libamdhip64_la_SOURCES = $(fake_gpu_sources) tests/fake_gpu/hip.cc
tests_fake_gpu_libamdhip64_la_LDFLAGS = $(fake_gpu_flags)
tests_fake_gpu_libnccl_la_SOURCES = tests/fake_gpu/nccl.cc
tests_fake_gpu_libnccl_la_LDFLAGS = $(fake_gpu_flags)
tests/fake_gpu/%.lo: override CXXFLAGS += -O0
