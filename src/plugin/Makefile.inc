libweft_la_SOURCES += \
  src/plugin/aggregator.cc \
  src/plugin/aggregator.h \
  src/plugin/collnet.cc \
  src/plugin/collnet.h \
  src/plugin/gpu_support.cc \
  src/plugin/gpu_support.h \
  src/plugin/nccl_proto.cc \
  src/plugin/nccl_proto.h \
  src/plugin/network_name.cc \
  src/plugin/network_name.h \
  src/plugin/open_device.cc \
  src/plugin/open_device.h \
  src/plugin/plan.cc \
  src/plugin/plan.h \
  src/plugin/platform.cc \
  src/plugin/platform.h \
  src/plugin/plugin.cc \
  src/plugin/plugin.h \
  src/plugin/publisher.cc \
  src/plugin/publisher.h \
  src/plugin/runtime.cc \
  src/plugin/runtime.h \
  src/plugin/topology_file.cc \
  src/plugin/topology_file.h \
  src/plugin/tuning.cc \
  src/plugin/tuning.h
