libweft_la_SOURCES += \
  src/fabric/completion_queue.h \
  src/fabric/fabric.h \
  src/fabric/gpus.h \
  src/fabric/host.h \
  src/fabric/key_pool.cc \
  src/fabric/key_pool.h \
  src/fabric/registry.cc \
  src/fabric/registry.h
