libweft_la_SOURCES += \
  src/stats/counters.h \
  src/stats/snapshot.h
