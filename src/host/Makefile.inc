libweft_la_SOURCES += \
  src/host/background_thread.h \
  src/host/cpu_share.h \
  src/host/descriptor.h \
  src/host/side_network.h \
  src/host/system.h \
  src/host/thread.h \
  src/host/worker_domain.h
