libweft_la_SOURCES += \
  src/ofi/bound_regions.cc \
  src/ofi/bound_regions.h \
  src/ofi/domain.cc \
  src/ofi/domain.h \
  src/ofi/endpoint.cc \
  src/ofi/endpoint.h \
  src/ofi/engine.cc \
  src/ofi/engine.h \
  src/ofi/library.cc \
  src/ofi/library.h \
  src/ofi/listener_guard.cc \
  src/ofi/listener_guard.h \
  src/ofi/load_guards.cc \
  src/ofi/load_guards.h \
  src/ofi/offer.cc \
  src/ofi/offer.h \
  src/ofi/port.cc \
  src/ofi/port.h \
  src/ofi/provider.cc \
  src/ofi/provider.h \
  src/ofi/ranking.cc \
  src/ofi/ranking.h \
  src/ofi/region.h
