libweft_la_SOURCES += \
  src/host/background_thread.cc \
  src/host/background_thread.h \
  src/host/cpu_share.cc \
  src/host/cpu_share.h \
  src/host/descriptor.cc \
  src/host/descriptor.h \
  src/host/doorbell.cc \
  src/host/doorbell.h \
  src/host/handoff_ring.h \
  src/host/numa.cc \
  src/host/numa.h \
  src/host/resolver.cc \
  src/host/resolver.h \
  src/host/side_listeners.cc \
  src/host/side_listeners.h \
  src/host/side_network.cc \
  src/host/side_network.h \
  src/host/side_socket.cc \
  src/host/side_socket.h \
  src/host/system.cc \
  src/host/system.h \
  src/host/thread.cc \
  src/host/thread.h \
  src/host/worker.cc \
  src/host/worker.h \
  src/host/worker_domain.cc \
  src/host/worker_domain.h
