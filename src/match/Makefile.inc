libweft_la_SOURCES += \
  src/match/acceptor.cc \
  src/match/acceptor.h \
  src/match/context.cc \
  src/match/context.h \
  src/match/deliveries.cc \
  src/match/deliveries.h \
  src/match/engine.cc \
  src/match/engine.h \
  src/match/fault.h \
  src/match/flusher.cc \
  src/match/flusher.h \
  src/match/gpu_copier.cc \
  src/match/gpu_copier.h \
  src/match/loopback.cc \
  src/match/loopback.h \
  src/match/measure.cc \
  src/match/mover.h \
  src/match/polling.cc \
  src/match/polling.h \
  src/match/receiver.cc \
  src/match/receiver.h \
  src/match/sender.cc \
  src/match/sender.h \
  src/match/session.cc \
  src/match/session.h \
  src/match/streams.h \
  src/match/wire.h
